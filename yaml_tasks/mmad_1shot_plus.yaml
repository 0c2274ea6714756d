include: _template_yaml
task: mmad_1shot_plus
protocol:
  references: similar
