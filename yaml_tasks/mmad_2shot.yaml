include: _template_yaml
task: mmad_2shot
protocol:
  shots: 2
