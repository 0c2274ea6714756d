#!/bin/sh
# A LoRA adapter with its own prompt, on the images that it was not trained on.
# Usage: held_out.sh ADAPTER_FOLDER TRAINING_IMAGES.txt [FLAGS OF lmms_eval]
adapter=$1 trained_on=$2
shift 2
MMAD_EXCLUDE=$trained_on exec lmms_eval --model mmad_hf --model_args "pretrained=$adapter" \
  --include_path "$(dirname "$0")/tasks" --tasks think_and_answer --output_path results "$@"
