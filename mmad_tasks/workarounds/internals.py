"""What we need of lmms-eval beyond its public interface, checked before it is relied on."""

import inspect
import pkgutil
from functools import cache
from importlib.metadata import version

from mmad_tasks.errors import MMADError

# Each name, with the parameters that we pass to it or read from its running call.
NEEDED = {
    "lmms_eval.evaluator:evaluate": ("lm", "task_dict", "response_cache", "cli_args"),
    "lmms_eval.evaluator:simple_evaluate": (
        *("model", "model_args", "evaluation_tracker", "datetime_str", "use_cache"),
        *("batch_size", "device", "random_seed", "numpy_random_seed", "torch_random_seed"),
    ),
    "lmms_eval.evaluator_utils:get_sample_size": ("task", "limit"),
    "lmms_eval.evaluator_utils:get_task_list": (),
    "lmms_eval.api.instance:GenerationResult": ("text", "token_counts"),
    "lmms_eval.api.instance:TokenCounts": ("input_tokens", "output_tokens", "reasoning_tokens"),
    "lmms_eval.api.instance:unwrap_generation_output": (),
    "lmms_eval.api.reasoning:parse_reasoning_tags_config": ("task_value",),
    "lmms_eval.api.task:ConfigurableTask.build_all_requests": ("limit", "offset", "cache_requests"),
    "lmms_eval.caching.response_cache:ResponseCache.create": ("model_args", "task_dict"),
    "lmms_eval.caching.response_cache:ResponseCache.execute": (),
    "lmms_eval.loggers:EvaluationTracker.save_results_aggregated": ("results",),
    "lmms_eval.models.model_utils.gen_metrics": (),
    "lmms_eval.models.model_utils.usage_metrics:_USAGE_HISTORY": (),
    "lmms_eval.models.model_utils.usage_metrics:is_budget_exceeded": (),
    "lmms_eval.models.model_utils.usage_metrics:log_usage": ("input_tokens", "output_tokens"),
    "lmms_eval.tasks:TaskManager.initialize_tasks": ("include_path", "include_defaults"),
    "lmms_eval.utils:load_yaml_config": (),
    "lmms_eval.utils:make_table": (),
    "lmms_eval.utils:simple_parse_args_string": (),
}
# What only the command needs. It is checked before the command is patched.
FOR_THE_COMMAND: dict[str, tuple[str, ...]] = {
    "lmms_eval.models:get_model": (),
    "lmms_eval.__main__:cli_evaluate_single": ("args",),
    "lmms_eval.__main__:parse_eval_args": (),
    "lmms_eval.__main__:TaskManager": ("include_path", "include_defaults"),
    "lmms_eval.__main__:EvaluationTracker.save_results_aggregated": ("results",),
    "lmms_eval.__main__:EvaluationTracker.save_results_samples": ("task_name", "samples"),
    "lmms_eval.api.task:tqdm": (),
    "lmms_eval.evaluator:tqdm": (),
    "lmms_eval.utils:sanitize_long_string": (),
}


@cache
def check_host(command: bool = False) -> None:
    needed = NEEDED | (FOR_THE_COMMAND if command else {})
    if missing := [name for path in needed for name in _missing(path, needed[path])]:
        raise MMADError(
            f"mmad-tasks needs {', '.join(missing)}, which lmms-eval {version('lmms-eval')} does "
            "not have. Install lmms-eval 0.7.3, or a newer mmad-tasks."
        )


def _missing(path: str, parameters: tuple[str, ...]) -> list[str]:
    name = path.replace(":", ".")
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError):
        return [name]
    present = inspect.signature(found).parameters if parameters else {}
    return [f"the parameter {x} of {name}" for x in parameters if x not in present]
