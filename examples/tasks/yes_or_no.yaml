# Detection alone, with no options and no reference. A reply of yes must mean "defective", as in
# MMAD's own questions, since it is matched to their options.
task: yes_or_no
class: !function mmad_tasks.host.task.MMADTask
protocol:
  subtask: anomaly_discrimination
  shots: 0
  prompt: |
    {{ query }}Does this {{ category | replace("_", " ") }} have a defect? Answer yes or no.
