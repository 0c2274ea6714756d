include: _template_yaml
task: mmad_demo
protocol:
  dataset: demo
