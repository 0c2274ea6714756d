include: _template_yaml
task: mmad_blind
protocol:
  blind: true
  shots: 0
