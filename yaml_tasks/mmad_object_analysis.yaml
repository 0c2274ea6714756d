include: _template_yaml
task: mmad_object_analysis
protocol:
  subtask: object_analysis
