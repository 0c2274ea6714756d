include: _template_yaml
task: mmad_anomaly_discrimination
protocol:
  subtask: anomaly_discrimination
