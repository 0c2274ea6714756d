include: _template_yaml
task: mmad_8shot
protocol:
  shots: 8
