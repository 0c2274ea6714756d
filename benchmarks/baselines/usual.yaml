task: usual
dataset_path: json
dataset_kwargs: {data_files: {test: placeholder.json}}
test_split: test
process_docs: !function hooks.rows
doc_to_visual: !function hooks.images
doc_to_text: text
doc_to_target: text
process_results: !function hooks.verdict
generation_kwargs: {max_new_tokens: 16}
metric_list: [{metric: right, aggregation: mean, higher_is_better: true}]
