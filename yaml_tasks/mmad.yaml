include: _template_yaml
task: mmad
