include: _template_yaml
task: mmad_defect_analysis
protocol:
  subtask: defect_analysis
