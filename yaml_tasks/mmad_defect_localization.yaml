include: _template_yaml
task: mmad_defect_localization
protocol:
  subtask: defect_localization
