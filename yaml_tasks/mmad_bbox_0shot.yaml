include: _template_yaml
task: mmad_bbox_0shot
protocol:
  asks: boxes
  shots: 0
