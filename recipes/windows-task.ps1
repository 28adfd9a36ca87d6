# UNTESTED: this has never been run on Windows.
#
# Registers a task that maps and publishes every five minutes. Run it once, as an administrator, in
# the folder that holds region.toml, with geocal on PATH. Keys come from the user's own environment
# variables; set them with setx.
param([Parameter(Mandatory)][string]$Site)

$geocal = (Get-Command geocal -ErrorAction Stop).Source
$actions = @(
    New-ScheduledTaskAction -Execute $geocal -WorkingDirectory $PWD.Path -Argument "run region.toml --out maps"
    New-ScheduledTaskAction -Execute $geocal -WorkingDirectory $PWD.Path -Argument "sync maps `"$Site`""
)
$trigger = New-ScheduledTaskTrigger -Once -At (Get-Date) -RepetitionInterval (New-TimeSpan -Minutes 5)
$settings = New-ScheduledTaskSettingsSet -MultipleInstances IgnoreNew -StartWhenAvailable `
    -AllowStartIfOnBatteries -DontStopIfGoingOnBatteries -ExecutionTimeLimit (New-TimeSpan -Hours 1)
# S4U runs it while nobody is signed in, and stores no password.
$principal = New-ScheduledTaskPrincipal -UserId "$env:USERDOMAIN\$env:USERNAME" -LogonType S4U
Register-ScheduledTask -TaskName geocal -Action $actions -Trigger $trigger -Settings $settings -Principal $principal
