include: _template_yaml
task: mmad_0shot
protocol:
  shots: 0
