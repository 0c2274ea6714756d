# For a model that was trained to reason in tags, with the query before the reference.
task: think_and_answer
class: !function mmad_tasks.host.task.MMADTask
protocol:
  system: Reason inside <think></think>. Then give the option's letter inside <answer></answer>.
  prompt: |
    {{ query }}{{ references }}Inspect the first image. The second shows a sound part.
    {{ question }}
    {{ options }}
  size: [512, 512]
