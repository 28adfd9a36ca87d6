"""The methods that are compared."""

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


def methods_of(inputs: Inputs) -> dict[str, Method]:
    """The region's own method first, then the others, by name."""

    def named(name: str) -> Method:
        return method_for(inputs.region.method.model_copy(update={"name": name}))

    own = inputs.method
    methods = {own.name: own}
    default = methods.setdefault(SensorFusion.name, named(SensorFusion.name))
    if inputs.region.sensors:
        methods.setdefault(PaperMethod.name, named(PaperMethod.name))
        methods[WITHOUT_SENSORS] = own if own.fills_gaps else default
    for plain in OrdinaryKriging, StationIDW:
        methods.setdefault(plain.name, plain(reach_m=FAR_M))
    return methods
