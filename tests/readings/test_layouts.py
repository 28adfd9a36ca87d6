"""Invented tables of each kind that can be misread. `@8` stands for 08:00 UTC on 13 March 2025."""

# ruff: noqa: E501 (a table reads best on one line)
import re

import pandas as pd
import pytest

from geocal.readings import iter_readings, parse_times, read_table
from geocal.settings import FileOptions
from tests.readings.forms import hours, read, saved
from tests.refusals import refusal

BOTH = ["A 13 08 1", "B 13 08 2", "A 13 09 3", "B 13 09 4"]
ONE = ["A 13 08 1", "A 13 09 3"]
UTC = {"timezone": "UTC"}


def written(text):
    text = re.sub(r"@(\d+)", lambda hour: f"2025-03-13T{hour[1]:0>2}:00Z", text)
    text = re.sub(r"~(\d+)", lambda hour: f"2025-03-13 {hour[1]:0>2}:00", text)
    return text.replace(" / ", "\n") + "\n"


@pytest.fixture
def given(tmp_path):
    """Saves a table whose rows are split by ` / `, and gives it with the positions of A and B."""
    places = saved(tmp_path, "id,lon,lat\nA,8,47\nB,9,48\n", "places.csv")

    def save(text, name="table.csv", **options):
        return {"source": saved(tmp_path, written(text), name), "positions": places} | options

    return save


READ = {
    "pollutants under a foreign header": (
        "id,time,Schadstoff,Messwert / A,@8,PM2.5,1 / A,@8,NO2,50 / A,@9,PM2.5,3",
        {"columns": {"value": "Messwert"}}, ONE,
    ),
    "a label that the user gives finds its column": (
        "id,time,Stoff,value / A,@8,Feinstaub,1 / A,@8,Ozon,50 / A,@9,Feinstaub,3",
        {"parameter": "Feinstaub"}, ONE,
    ),
    "daily means and indexes among the parameters": (
        "id,time,item,value / A,@8,PM2.5,1 / A,@8,PM2.5 (24h),9 / A,@8,PM2.5 (AQI),9 / A,@9,PM2.5,3",
        {}, ONE,
    ),
    "the worst pollutant beside a named column": (
        "id,time,pollutant,PM2.5 corrected / A,@8,O3,1 / A,@9,PM2.5,3",
        {"columns": {"value": "PM2.5 corrected"}}, ONE,
    ),
    "a wide table whose rows are numbered and placed": (
        "id,time,lon,lat,A,B / 1,@7,8,47,, / 2,@8,8,47,1,2 / 3,@9,8,47,3,4", {}, BOTH,
    ),
    "a quantity that the user names in a wide table": (
        "time,A_Dust ug/m3,B_Dust ug/m3 / @8,1,2 / @9,3,4", {"parameter": "dust"}, BOTH,
    ),
    "words in a wide table": ("time,weekday,A,B / @8,Thu,1,2 / @9,Thu,3,4", {}, BOTH),
    "joined files with titles": (
        "Export / id,time,pm25 / A,@8,1 / Export / id,time,pm25 / A,@9,3", {}, ONE,
    ),
    "stations side by side, with positions and a key": (
        "All Data GMT hour ending / Status: V=Verified N=Not Verified S=Suspect / "
        "Site Name,,A,,,,B, / Latitude,,47,,,,48, / Longitude,,8,,,,9, / "
        "Date,Time,Ozone,Status,PM2.5,Status,PM2.5,Status / "
        "2025-03-13,09:00,7,S ugm-3,1,V ugm-3,2,N ugm-3 / "
        "2025-03-13,10:00,7,V ugm-3,3,V ugm-3,4,V ugm-3 / "
        "2025-03-13,11:00,7,V ugm-3,9,S ugm-3,,", {"positions": None}, BOTH,
    ),
    "stations side by side with different pollutants": (
        "Site Name,,B,A / Date,Time,NO2,PM2.5 / 2025-03-13,08:00,7,1 / 2025-03-13,09:00,7,3", UTC, ONE,
    ),
    "the end of a deployment": (
        "id,start,deployment end,period,pm25 / A,@8,@20,day,1 / A,@9,@20,day,3 / A,@10,@20,day,", {}, ONE,
    ),
    "stations in merged cells above": (
        "Report / ,A,,B, / Date Time,PM2.5,NO2,PM2.5,NO2 / ,ug/m3,ppb,ug/m3,ppb / @8,1,7,2,7 / @9,3,7,4,7",
        {}, BOTH,
    ),
    "quantities below the stations": (
        "Date,A,A,B,B / ,PM2.5,NO2,PM2.5,NO2 / @8,1,7,2,7 / @9,3,7,4,7", {}, BOTH,
    ),
    "positions above a wide table": (
        "Latitude,47,48 / Longitude,8,9 / time,A,B / @8,1,2 / @9,3,4", {"positions": None}, BOTH,
    ),
    "positions below a wide table's header": (
        "time,A,B / lat,47,48 / lon,8,9 / @8,1,2 / @9,3,4", {"positions": None}, BOTH,
    ),
    "comments": (
        "# Sensor ID: A / # Latitude = 47 / # Longitude = 8 / # Time zone: UTC+01:00 / "
        "time,pm25 / ~9,1 / ~10,3", {"positions": None}, ONE,
    ),
    "a zone in a clause of its own": (
        "Site: A / Made 10:30 by hand; times in GMT+1 / time,pm25,no2 / ~9,1,7 / ~10,3,7", {}, ONE,
    ),
    "validity under a foreign header": ("id,time,pm25,Güte / A,@8,1,valid / A,@9,3,valid / A,@10,9,invalid", {}, ONE),
    "parts beside a whole date and time": (
        "Site,Date (LT),Year,Month,Day,Hour,pm25 / A,2025-03-13 08:00 AM,2025,3,13,8,1 / A,2025-03-13 09:00 AM,2025,3,13,9,3", UTC, ONE,
    ),
    "a logger's four header rows": (
        "TOA5,A,CR1000,1234 / TIMESTAMP,RECORD,PM25,AirTC / TS,RN,ug/m3,Deg C / ,,Avg,Avg / @8,0,1,9 / @9,1,3,9",
        {}, ONE,
    ),
    "wordy headers of a wide table": (
        "time,A PM2.5 1h average [µg/m³],A PM2.5 24h average [µg/m³],B PM2.5 1h average [µg/m³] / @8,1,9,2 / @9,3,9,4",
        {}, BOTH,
    ),
    "a mark after each station": (
        "time,A,Flag,B,Flag / @8,1,,2,ok / @9,3,,4, / @10,9,invalid,9,maintenance", {}, BOTH,
    ),
    "a named mark for each station": (
        "time,A,A_valid,B,B_valid / @8,1,1,2,1 / @9,3,1,4,1 / @10,9,0,9,0", {}, BOTH,
    ),
    "a mark for each pollutant": (
        "id,time,no2,no2_qc,pm25,pm25_qc / A,@8,7,X,1,K / A,@9,7,K,3,K / A,@10,7,K,9,X", {"valid": "K"}, ONE,
    ),
    "validity in French": (
        "Date de début;Date de fin;code site;Polluant;valeur;unité de mesure;validité / "
        "@8;@9;A;PM2.5;1;µg-m3;1 / @9;@10;A;PM2.5;3;µg-m3;4 / @10;@11;A;PM2.5;9;µg-m3;-1 / @8;@9;A;CO;1;mg-m3;1",
        {"columns": {"id": "code site", "value": "valeur"}}, ONE,
    ),
    "true and false": ("id,time,pm25,isValid / A,@8,1,True / A,@9,3,True / A,@10,9,False", {}, ONE),
    "a status that is a category": (
        "id,time,pm25,status / A,@8,1,Good / A,@9,3,Bad / A,@10,9,Maintenance", {}, ONE,
    ),
    "two channels and no value": ("id,time,PM2.5 A,PM2.5 B / A,@8,0,2 / A,@9,3,-999", {}, ONE),
    "a zone by name": ("Time zone,Asia/Tokyo / id,time,pm25,a,b / A,~17,1 / A,~18,3", {}, ONE),
    "a zone with half hours": (
        "Times are UTC+05:30 / id,time,pm25 / A,2025-03-13 13:30,1 / A,2025-03-13 14:30,3", {}, ONE,
    ),
    "the zone of the download": ("Made 2025-04-01 10:00 UTC / id,time,pm25 / A,~9,1 / A,~10,3", {"timezone": "Europe/Rome"}, ONE),
    "the name of a Windows zone": (
        "(UTC-05:00) Eastern Time / id,time,pm25 / A,~4,1 / A,~5,3", {"timezone": "America/New_York"}, ONE,
    ),
    "standard time in summer": (
        "id,Time (LST),pm25 / A,~3,1 / A,~4,3", {"timezone": "America/New_York"}, ONE,
    ),
    "a title on ends": ("Stamps mark the end of the averaging period / id,time,pm25 / A,@9,1 / A,@10,3", {}, ONE),
    "a period that ends": ("Report for the period ending March 2025 / id,time,pm25 / A,@8,1 / A,@9,3", {}, ONE),
    "one hour that ends": ("Made for the hour ending 14:00 / id,time,pm25 / A,@8,1 / A,@9,3", {}, ONE),
    "the zone of a server": (
        "Exported on a server in Europe/London / id,time,pm25 / A,~16,1 / A,~17,3", {"timezone": "Asia/Taipei"}, ONE,
    ),
    "a labelled zone of something else": (
        "Server time zone,UTC / id,time,pm25 / A,~16,1 / A,~17,3", {"timezone": "Asia/Taipei"}, ONE,
    ),
    "the standard time of the user's zone": (
        "All times UTC-5 / id,time,pm25 / A,~3,1 / A,~4,3", {"timezone": "America/New_York"}, ONE,
    ),
    "a limit in a title": ("Alert level 100 mg/m3 / id,time,pm25 / A,@8,1 / A,@9,3", {}, ONE),
    "headers in two languages": (
        "Site//Lieu,Date//Date,Heure//Time,PM2.5//PM2.5 / A,2025-03-13,8,1 / A,2025-03-13,9,3", UTC, ONE,
    ),
    "a date and a time under foreign headers": ("id,Datum,Uhrzeit,pm25 / A,13.03.2025,08:00,1 / A,13.03.2025,09:00,3", UTC, ONE),
    "one value in two units": ("id,time,PM2.5 (mg/m3),PM2.5 (ug/m3) / A,@8,0.001,1 / A,@9,0.003,3", {}, ONE),
    "one column twice": ("id,time,pm25,time,pm25 / A,@8,1,@8,1 / A,@9,3,@9,3", {}, ONE),
    "one time in two forms": ("id,timestamp,datetime,pm25 / A,1741852800,@8,1 / A,1741856400,@9,3", {}, ONE),
    "ids under the header row": ("row,time,pm25 / A,@8,1 / A,@9,3", {"columns": {"id": "row"}}, ONE),
    "a header that the user points to": (
        'id,time,pm25,lon,lat / Hour ending; "UTC+5 /  / a;b;c / A;@8;1 / A;@9;3',
        {"header_row": 4, "columns": {"id": "a", "time": "b", "value": "c"}}, ONE,
    ),
    "a header far down": ("Note / " * 150 + "id,time,pm25 / A,@8,1 / A,@9,3", {"header_row": 151}, ONE),
    "an id that the user gives": ("Station: B / time,pm25 / @8,1 / @9,3", {"id": "A"}, ONE),
    "an id that beats a guess": ("sensor,time,pm25 / SDS011,@8,1 / SDS011,@9,3", {"id": "A"}, ONE),
    "a foreign header above a row that names its pollutant": (
        "Stof,Plaats,Jr,Md,Dg,Uur,Waarde / PM2.5,A,2025,3,13,8,1 / PM2.5,A,2025,3,13,9,3",
        UTC | {"columns": {"id": "plaats", "year": "jr", "month": "md", "day": "dg", "hour": "uur", "value": "waarde"}}, ONE,
    ),
    "an id that beats a count of rows": ("id,time,pm25 / 1,@8,1 / 2,@9,3", {"id": "A"}, ONE),
    "one column of a wide table": ("time,B,C / @8,1,2 / @9,3,4", {"id": "A", "columns": {"value": "B"}}, ONE),
    "a named value beside a column of pollutants": (
        "id,time,worst,Dust / A,@8,O3,1 / A,@9,PM2.5,3", {"columns": {"value": "Dust"}}, ONE,
    ),
    "a unit for the gases alone": ("id,time,pm25,no2 / A,@8,1,7 / A,@9,3,7", {"unit": "ppb"}, ONE),
    "a daily report of hours": ("Daily report / id,time,pm25 / A,@8,1 / A,@9,3", {}, ONE),
    "days among hours": (
        "id,time,pm25,AggType / A,@8,1,hour / A,@9,3,hour / A,@8,9,day", {}, ONE,
    ),
    "a compact date and hour": ("id,date,time,pm25 / A,20250313,0800,1 / A,20250313,0900,3", UTC, ONE),
    "a compact date, day first": ("id,date,hour,pm25 / A,13032025,8,1 / A,13032025,9,3", UTC, ONE),
    "parts that the user names": (
        "id,v,kk,pv,klo,pm25 / A,2025,3,13,8,1 / A,2025,3,13,9,3",
        UTC | {"columns": {"year": "v", "month": "kk", "day": "pv", "hour": "klo"}}, ONE,
    ),
    "minutes in a column": (
        "id,Jahr,Monat,Tag,Stunde,Minute,pm25 / A,25,3,13,8,0,0 / A,25,3,13,8,5,2 / A,25,3,13,9,0,3", UTC, ONE,
    ),
    "parts beside a whole time": ("id,timestamp,year,month,day,hour,pm25 / A,@8,2025,3,13,1,1 / A,@9,2025,3,13,2,3", {}, ONE),
    "a logger faster than its stamps": (
        "id,time,pm25,pm10 / A,@8,0,1 / A,@8,2,3 / A,2025-03-13T08:01Z,0,3 / A,2025-03-13T08:01Z,2,5 / A,@9,3,4", {}, ONE,
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", READ)
def test_layouts(given, name):
    text, options, expected = READ[name]
    assert hours(**given(text, **options)) == expected


# Each is refused in these words, and is read once their advice is followed.
ADVISED = {
    "different values.*--columns parameter=HEADER": (
        "id,time,Kennzahl,value / A,@8,8,50 / A,@8,9,1 / A,@9,8,60 / A,@9,9,3",
        {}, {"columns": {"parameter": "Kennzahl"}, "parameter": "9"}, ONE,
    ),
    "different values.*--columns id=HEADER": (
        "location,Standort,time,pm25 / A,A,@8,1 / A,B,@8,2 / A,A,@9,3 / A,B,@9,4",
        {}, {"columns": {"id": "Standort"}}, BOTH,
    ),
    "different values.*choose one with --parameter": (
        "id,time,item,value / A,@8,pm2.5_atm,1 / A,@8,pm2.5_cf_1,2 / A,@9,pm2.5_atm,3 / A,@9,pm2.5_cf_1,5",
        {}, {"parameter": "pm2.5_atm"}, ONE,
    ),
    r"2 different values for 2025-03-13 08:00 UTC \(rows 2 and 4\).*--repeats mean": (
        "id,time,pm25 / A,@8,0 / A,@9,2 / A,@8,2 / A,@9,4", {}, {"repeats": "mean"}, ONE,
    ),
    "holds 'NO2', but not PM2.5.*--pollutant": (
        "id,time,Inquinante,Valore / A,@8,NO2,1 / A,@9,NO2,3",
        {"columns": {"value": "Valore"}}, {"pollutant": "no2"}, ONE,
    ),
    "title names 'Nitrogen dioxide', but not PM2.5.*--pollutant": (
        "Nitrogen dioxide, hourly / time,A,B / @8,1,2 / @9,3,4", {}, {"pollutant": "no2"}, BOTH,
    ),
    "ignore the title with --columns parameter=": (
        "NO2 and dust / id,time,value / A,@8,1 / A,@9,3", {}, {"columns": {"parameter": ""}}, ONE,
    ),
    "'QC' marks readings with '1', '4'.*--valid": (
        "id,time,pm25,QC / A,@8,1,1 / A,@9,3,1 / A,@10,9,4", {}, {"valid": "1"}, ONE,
    ),
    "ignore the column with --columns flag=": (
        "id,time,pm25,flag / A,@8,1,red / A,@9,3,blue", {}, {"columns": {"flag": ""}}, ONE,
    ),
    r"'PM2.5 \(24h rolling\)' is a mean over more than an hour.*--columns value=": (
        "id,time,PM2.5 (24h rolling),dust / A,@8,9,1 / A,@9,9,3", {}, {"columns": {"value": "dust"}}, ONE,
    ),
    "--parameter has no effect.*--columns parameter=": (
        "id,time,code,value / A,@8,9,1 / A,@9,9,3",
        {"parameter": "9"}, {"columns": {"parameter": "code"}}, ONE,
    ),
    "--valid has no effect.*--columns flag=": (
        "id,time,pm25,Güte / A,@8,1,g / A,@9,3,g / A,@10,9,s",
        {"valid": "g"}, {"columns": {"flag": "Güte"}}, ONE,
    ),
    "'NO2', which is not PM2.5.*--pollutant no2": (
        "id,time,no2 / A,@8,1 / A,@9,3", {"parameter": "NO2"}, {"pollutant": "no2"}, ONE,
    ),
    "'250313' may have the year first or last": (
        "id,date,hour,pm25 / A,250313,8,1 / A,250313,9,3", UTC, {"date_order": "ymd"}, ONE,
    ),
    "--sheet has no effect": ("id,time,pm25 / A,@8,1 / A,@9,3", {"sheet": "May"}, {"sheet": None}, ONE),
    "no column 'Dsut'.*Correct --columns": (
        "id,time,pm25,Dust / A,@8,9,1 / A,@9,9,3", {"columns": {"value": "Dsut"}}, {"columns": {"value": "Dust"}}, ONE,
    ),
    "--timezone is UTC, but its title says .* Asia/Tokyo": (
        "Time zone,Asia/Tokyo / id,time,pm25,a,b / A,~17,1 / A,~18,3", UTC, {"timezone": "Asia/Tokyo"}, ONE,
    ),
    "--stamp is start, but the file states end in the titles.*--header-row": (
        "Hour ending / id,time,pm25 / A,@8,1 / A,@9,3", {"stamp": "start"}, {"header_row": 2}, ONE,
    ),
    "title has the words 'hour ending'.*--stamp end": (
        "The old network used hour ending / id,time,pm25 / A,@9,1 / A,@10,3", {}, {"stamp": "end"}, ONE,
    ),
    "--unit is mg/m3, but the file states 'µg/m³'": (
        "id,time,PM2.5 (ug/m3) / A,@8,1 / A,@9,3", {"unit": "mg/m3"}, {"unit": None}, ONE,
    ),
    "nothing plainly states the unit.*--unit": (
        "Dust at the quarry (mg/m3) / id,time,pm25 / A,@8,0.001 / A,@9,0.003", {}, {"unit": "mg/m3"}, ONE,
    ),
    "--date-order is mdy, but the file states dmy by its dates": (
        "id,time,pm25 / A,13/03/2025 08:00Z,1 / A,13/03/2025 09:00Z,3", {"date_order": "mdy"}, {"date_order": None}, ONE,
    ),
    "--id has no effect, as the column 'serial'.*--columns id=": (
        "serial,time,pm25 / X7,@8,1 / X7,@9,3", {"id": "A"}, {"columns": {"id": ""}}, ONE,
    ),
    "--stamp is end, but the file states start in the header": (
        "id,From,To,pm25 / A,@8,@9,1 / A,@9,@10,3", {"stamp": "end"}, {"stamp": None}, ONE,
    ),
    r"'.3. pm25', '.4. pm25' could each be.*--columns value=": (
        "id,time,pm25,pm25 / A,@8,9,1 / A,@9,9,3", {}, {"columns": {"value": "[4] pm25"}}, ONE,
    ),
    "row 9 is blank.*--header-row": ("id,time,pm25 / A,@8,1 / A,@9,3", {"header_row": 9}, {"header_row": 1}, ONE),
    "no column 'id'.*--columns id=": (
        "box,time,lon,lat,pm25 / A,@8,8,47,1 / B,@8,9,48,2 / A,@9,8,47,3 / B,@9,9,48,4",
        {"positions": None}, {"columns": {"id": "box"}}, BOTH,
    ),
    "no column 'month'.*--columns month=": (
        "id,v,kk,day,hour,pm25 / A,2025,3,13,8,1 / A,2025,3,13,9,3",
        UTC | {"columns": {"year": "v"}}, {"columns": {"year": "v", "month": "kk"}}, ONE,
    ),
}  # fmt: skip


@pytest.mark.parametrize("words", ADVISED)
def test_advice_works_when_followed(given, words):
    text, options, advice, expected = ADVISED[words]
    with refusal(words):
        read(**given(text, **options))
    assert hours(**given(text, **options | advice)) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id,From Date,To Date,pm25 / A,@0,@8,1 / A,@8,@16,3", "each cover 8 hours"),
        ("id,date,start time,end time,pm25 / A,2025-03-13,00:00,08:00,1", "each cover 8 hours"),
        (
            "id,Start date,Start time,End date,End time,pm25 / A,2025-03-13,08:00,2025-03-14,08:00,1",
            "each cover 24 hours",
        ),
        ("id,date,start time,end,pm25 / A,2025-03-13,00:00,~8,1", "each cover 8 hours"),
        (
            "id,Start time,Start date,End time,End date,pm25 / A,08:00,2025-03-13,08:00,2025-03-14,1",
            "each cover 24 hours",
        ),
        ("id,time,pm25,Sample Duration / A,@8,1,24 HOUR", "each cover 24 HOUR"),
        ("AvgPeriod,8 Hours / id,time,pm25,a,b / A,@8,1 / A,@16,3", "title says '8 hours'"),
        ("Daily means / id,time,pm25 / A,@0,1 / A,2025-03-14T00:00Z,3", "title says 'daily'"),
    ],
)
def test_longer_periods_are_refused(given, text, words):
    with refusal(words):
        read(**given(text, **UTC))


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("id,time,pm25,status / A,@8,1,0 / A,@9,3,7", {}, "'status' marks readings with '0', '7'"),
        ("id,date,hour,pm25 / A,2025-03-13,24,1", UTC, "run to 24:00"),
        ("id,time,pm25_24h / A,@8,1", {"columns": {"value": "pm25_24h"}}, "though it says '24h'"),
        ("Made in Asia/Tokyo / id,time,pm25 / A,~8,1", UTC, "mentions Asia/Tokyo"),
        ("id,time,pm25 / A,@8,1 / A,@8,2", {}, "2 rows share an id and a time"),
    ],
)
def test_doubts_are_told_once(given, caplog, text, options, words):
    table = given(text, **options)
    read(**table | {"source": [table["source"]] * 2})
    assert caplog.text.count(words) == 1


def test_files_of_different_series_are_not_averaged(given):
    files = [given(f"id,time,value / A,@8,{n} / A,@9,{n}", f"{n}.csv") for n in (1, 2)]
    with refusal("'A' has 2 different values"):
        read(**files[0] | {"source": [each["source"] for each in files]})


@pytest.mark.parametrize(
    "text",
    [
        "Station A / time,pm25 / @8,1 / Station B / time,pm25 / @9,2",
        "Station: A / time,NO2 / @8,50 / @9,50 / time,PM2.5 / @8,1",
        "id,time,pm25,pm10 / A,@8,1,9 / A,@9,1,9 / A,@10,1,9 / id,time,pm10,pm25 / A,@11,9,3",
    ],
)
def test_a_second_table_is_refused(given, text):
    with refusal("row 5 starts another table"):
        read(**given(text, "A.csv"))


def test_a_named_column_must_be_in_every_file(given):
    files = [given(f"id,time,pm25,{name} / A,@8,1,2", f"{name}.csv") for name in ("Dust", "z")]
    for order in files, files[::-1]:
        with refusal(r"z\.csv: no column 'Dust'"):
            read(**files[0] | {"source": [f["source"] for f in order]}, columns={"value": "Dust"})


def test_the_ids_of_positions_can_have_a_header_of_their_own(given, tmp_path):
    places = saved(tmp_path, "Kod,lon,lat\nA,8,47\n", "kody.csv")
    table = given("box,time,pm25 / A,@8,1 / A,@9,3", positions=places)
    with refusal(r"kody\.csv: no column 'id'.*--columns position_id=HEADER"):
        read(**table, columns={"id": "box"})
    assert hours(**table, columns={"id": "box", "position_id": "Kod"}) == ONE


@pytest.mark.parametrize(
    ("header", "outside", "inside"),
    [
        ("Placement", "outside", "Inside"),
        ("location_type", 0, 1),
        ("is_outdoor", True, False),
        ("is_indoor", 0, 1),
    ],
)
def test_indoors_under_other_headers(given, tmp_path, header, outside, inside):
    own = given(f"id,time,pm25,{header} / A,@8,1,{outside} / B,@8,2,{inside}")
    assert read(**own)["indoor"].tolist() == [False, True]
    places = saved(tmp_path, f"id,lon,lat,{header}\nA,8,47,{outside}\nB,8,47,{inside}\n", "p.csv")
    table = given("id,time,lon,lat,pm25 / A,@8,8,47,1 / B,@8,8,47,2")["source"]
    assert read([table, places])["indoor"].tolist() == [False, True]


@pytest.mark.parametrize(
    ("headers", "cells"),
    [
        ("Temperature (°F) raw,Humidity (%) raw,Humidity (%) corrected", "50,40,45"),
        ("tempF,Ambient RH", "50,40"),
        ("Temperature_degF,RH_pct", "50,40"),
        ("Temp,Temp unit,RH", "50,F,40"),
        ("temperature,humidity", "283.15,40"),
        ("box_temp,Air Temp,rh_avg", "30,10,40"),
    ],
)
def test_weather_under_other_headers(given, headers, cells):
    found = read(**given(f"id,time,pm25,{headers} / A,@8,1,{cells}"))
    assert found.loc[0, ["temperature", "rh"]].tolist() == pytest.approx([10, 40])


@pytest.mark.parametrize(
    ("text", "name", "is_name"),
    [
        ("time,lon,lat,pm25 / @8,8,47,1 / @9,8.1,47,3", "Jo", True),
        ("id,time,lon,lat,pm25 / 1,@7,8,47,1 / 2,@8,8,47,1 / 3,@9,8,47,1", "Jo", True),
        ("Name: Jo / time,lon,lat,pm25 / @8,8,47,1", "Jo", True),
        ("Lat,47,48 / Lon,8,9 / time,Jo,Kim / @8,1,2", "Jo", True),
        ("Serial: 7 / Name: Jo / time,lon,lat,pm25 / @8,8,47,1", "7", False),
    ],
)
def test_ids_that_may_be_names_are_marked(given, text, name, is_name):
    found = read(**given(text, "Jo.csv", positions=None), role="sensors")
    assert (found.loc[0, "id"], "id_is_name" in found) == (name, is_name)
    assert not found.attrs
    assert "name" not in found


def test_a_title_can_hide_a_device(given):
    assert read(**given("Sensor ID: A / Hidden: yes / time,pm25 / @8,1"))["hidden"].all()


def test_a_title_can_put_a_device_indoors(given):
    assert read(**given("Sensor ID: A / Site type: Indoor / time,pm25 / @8,1"))["indoor"].all()


def test_a_unit_in_the_title(given):
    found = read(**given("All values in ppb / id,time,no2 / A,@8,10"), pollutant="no2")
    assert found["value"].item() == pytest.approx(19.125, rel=1e-4)


def test_titles_reach_other_readers_of_times(given):
    table = read_table(given("All data GMT hour ending / time,pm25 / ~9,1")["source"])
    assert parse_times(table).item() == pd.Timestamp("2025-03-13T08:00Z")


@pytest.mark.parametrize("chunk_rows", [1, 3, 1000])
def test_chunks_change_nothing(given, chunk_rows):
    times = pd.date_range("2025-03-13", periods=110, freq="h", tz="UTC")
    rows = " / ".join(f"{time},5,{50 if n == 0 else 1}" for n, time in enumerate(times))
    table = given(f"Station,A / Note / time,pm25,share / {rows}")
    options = FileOptions(positions=table["positions"], columns={"coverage": "share"})
    found = pd.concat(iter_readings(table["source"], options, chunk_rows=chunk_rows))
    assert found["id"].tolist() == ["A"] * 110
    assert set(found["coverage"]) == {0.01, 0.5}
