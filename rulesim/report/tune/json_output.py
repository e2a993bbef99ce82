"""Writes a tuning as JSON, in the form that `docs/tuning.md` describes."""

from typing import Any

from rulesim.report.formatting import JSON_FORMAT
from rulesim.report.sweep.json_output import failures_json
from rulesim.study.tune.fit.result import Fit
from rulesim.study.tune.tuning import Tuned

_BEFORE_KEYS = "value", "low", "high", "verdict"


def tune_json(tuned: Tuned) -> dict[str, Any]:
    """Return what `tune --json` prints, except for the command that shows the change."""
    plan, fit, before, after = tuned.plan, tuned.fit, tuned.before, tuned.after
    objective = None
    if plan.objective and before.objective and after.objective:
        objective = {"name": plan.objective[0].label, **after.objective.json()}
        objective["before"] = before.objective.value
    return {
        "format": JSON_FORMAT,
        "model": plan.scenario.name,
        "verdict": tuned.verdict,
        "alerts": tuned.alerts,
        "runs": tuned.runs,
        "params": tuned.params,
        "before": plan.today,
        "intervals": tuned.intervals,
        "targets": [
            new.json() | {"before": {key: old.json()[key] for key in _BEFORE_KEYS}}
            for old, new in zip(before.judged_like(after.targets), after.targets, strict=True)
        ],
        "objective": objective,
        "fit": fit and _fit_json(fit),
        "opposed": tuned.opposed,
        "at_an_end": tuned.at_an_end,
        "first_seed": tuned.first_seed,
        "seeds": len(after.runs),
        "seeds_before": len(before.runs),
        "failed": tuned.failed,
        "failures": failures_json(tuned.failures),
    }


def _fit_json(fit: Fit) -> dict[str, Any]:
    inside, held_back = fit.forecast.held(len(fit.series)) if fit.forecast else (0, 0)
    return {
        "rmse": fit.errors,
        "explained": fit.explained,
        "poor": bool(fit.doubts),
        "confounded": fit.confounded,
        "noise": fit.noise,
        "totals": fit.totals,
        "ambiguous_totals": fit.ambiguous,
        "lags": {name: lag for name, (_, lag) in fit.lags.items()},
        "vague": fit.vague,
        "log_likelihood": fit.log_likelihood,
        "dispersion": {
            name: dict(zip(("value", "low", "high"), each, strict=True))
            for name, each in fit.dispersions.items()
        },
        "converged": fit.sampling and fit.sampling.has_converged,
        "r_hat": fit.sampling and fit.sampling.r_hat,
        "trade_offs": [{"params": pair, "correlation": r} for *pair, r in fit.trade_offs],
        "held_back": {"observations": held_back, "in_band": inside} if held_back else None,
    }
