"""The `schema` command: prints the JSON Schema of a model's scenario files."""

from rulesim.cli import options as o


def schema(model: o.Model, extra: o.With = None) -> None:
    """Print the JSON Schema of a model's scenario files.

    A TOML editor can use it to complete and check the model's params.

    Examples:
        rulesim schema pandemic > schema.json
    """
    from rulesim.editor.json_schema import json_schema
    from rulesim.report.console import show_json
    from rulesim.scenario.projects import start_settings

    show_json(json_schema(o.load_model(model, extra, start_settings(model))[0].model))
