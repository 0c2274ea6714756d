include: _template_yaml
task: mmad_bbox_demo
protocol:
  asks: boxes
  references: similar
  dataset: demo
