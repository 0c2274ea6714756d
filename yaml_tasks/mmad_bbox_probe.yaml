include: _template_yaml
task: mmad_bbox_probe
protocol:
  asks: boxes
  shots: 0
  dataset: probe
