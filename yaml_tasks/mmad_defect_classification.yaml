include: _template_yaml
task: mmad_defect_classification
protocol:
  subtask: defect_classification
