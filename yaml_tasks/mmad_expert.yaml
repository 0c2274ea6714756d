include: _template_yaml
task: mmad_expert
protocol:
  expert: boxes
