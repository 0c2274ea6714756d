include: usual.yaml
task: do_nothing
doc_to_visual: !function hooks.no_images
