include: _template_yaml
task: mmad_circular
protocol:
  circular: true
