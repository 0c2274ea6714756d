include: _template_yaml
task: mmad_history
protocol:
  history: true
