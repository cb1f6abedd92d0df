"""The published tables that the findings use, as `[population]` tables. See docs/tables.md."""

from pathlib import Path

from market_sim.core.parsing import find_scenario, read_scenario


def public_tables(folder):
    rand, medicare = (read_scenario(find_scenario(n))["population"] for n in ("rand", "medicare"))
    folder = Path(folder).resolve()
    return {
        "RAND": {
            "path": folder / rand["path"],
            **{key: rand[key] for key in ("target", "features", "categorical")},
        },
        "CMS": {
            "path": folder / medicare["path"],
            **{key: medicare[key] for key in ("target", "id", "exclude", "categorical")},
        },
        "Parkinsons": {
            "path": folder / "parkinsons_updrs.data",
            "target": "total_UPDRS",
            "exclude": ["subject#", "motor_UPDRS"],
        },
        "Wine": {"path": folder / "winequality-white.csv", "target": "quality"},
    }
