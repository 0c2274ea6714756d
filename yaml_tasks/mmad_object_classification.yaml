include: _template_yaml
task: mmad_object_classification
protocol:
  subtask: object_classification
