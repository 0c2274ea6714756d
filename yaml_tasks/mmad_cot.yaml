include: _template_yaml
task: mmad_cot
protocol:
  cot: true
