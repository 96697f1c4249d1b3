"""Each module here is a suite, and has:

- a docstring, whose first line says what it measures and whose rest is its method;
- `JOBS`, from each job's name to its title;
- `measure(run, job)`, which returns the job's rows of figures;
- `prepare(run, job)`, if it writes data or checks the job's output first. It is called beside other
  jobs before any timing, and again before `measure`, so it works through `Run`, which remembers;
- `SETTINGS`, the sizes and times that `--set` can change, with their defaults;
- `DEVICE`, if it runs on one device only.
"""

import importlib
import pkgutil
from types import ModuleType


def names() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__)]


def load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name.replace('-', '_')}")


def summary_and_method(suite: ModuleType) -> tuple[str, str]:
    summary, _, method = (suite.__doc__ or "").partition("\n")
    return summary, " ".join(method.split())
