include: _template_yaml
task: mmad_knowledge
protocol:
  knowledge: true
