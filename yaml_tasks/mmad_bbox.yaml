include: _template_yaml
task: mmad_bbox
protocol:
  asks: boxes
  references: similar
