include: _template_yaml
task: mmad_4shot
protocol:
  shots: 4
