"""The methods that are compared."""

from dataclasses import dataclass

from geocal.mapping.catalogue import method_for
from geocal.mapping.fusion import SensorFusion
from geocal.mapping.method import Method
from geocal.mapping.paper import PaperMethod
from geocal.mapping.stations_only import OrdinaryKriging, StationIDW
from geocal.sources.inputs import Inputs

# The default's own interpolation of the screened sensors, with no calibration.
RAW = "raw"
# geocal's own map when it is given no sensors. Only a gain over this is to their credit.
WITHOUT_SENSORS = "without_sensors"
STATIONS_ALONE = (OrdinaryKriging.name, StationIDW.name)
TITLES = {
    SensorFusion.name: "Default",
    PaperMethod.name: "Published method",
    WITHOUT_SENSORS: "Without the sensors",
    OrdinaryKriging.name: "Kriging of stations",
    StationIDW.name: "IDW of stations",
    RAW: "Raw sensors",
}
# A yardstick that stopped at the usual reach would take the remote stations out of the test. [m]
FAR_M = 2_000_000


@dataclass(eq=False)
class FarKriging(OrdinaryKriging):
    reach_m: float = FAR_M


@dataclass(eq=False)
class FarIDW(StationIDW):
    reach_m: float = FAR_M


def methods_of(inputs: Inputs) -> dict[str, Method]:
    """The region's own method first, then the others, by name."""
    with_sensors = (
        method_for(inputs.region.method.model_copy(update={"name": method.name}))
        for method in (SensorFusion, PaperMethod)
        if inputs.region.sensors or method.fills_gaps
    )
    methods = {inputs.method.name: inputs.method}
    for method in with_sensors:
        methods.setdefault(method.name, method)
    if inputs.region.sensors:
        own = inputs.method
        methods[WITHOUT_SENSORS] = own if own.fills_gaps else methods[SensorFusion.name]
    for method in FarKriging(), FarIDW():
        methods.setdefault(method.name, method)
    return methods
