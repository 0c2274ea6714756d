include: _template_yaml
task: mmad_defect_description
protocol:
  subtask: defect_description
