include: _template_yaml
task: mmad_lite
protocol:
  lite: true
