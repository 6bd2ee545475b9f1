"""JoeyNMT's own training loop, a step at a time, for `transformer_throughput.py`.

Its pins clash with azsup's, so this file also runs as a script in JoeyNMT's environment.
"""

import json
import logging
import sys
from pathlib import Path

import sentencepiece
from transformer_turns import report, steps_of


def joeynmt_steps(python, folder, data, vocabulary_model):
    """(target tokens, CPU seconds) for each step. It stands still between two."""
    (folder / "pieces.model").write_bytes(vocabulary_model)
    pieces = sentencepiece.SentencePieceProcessor(model_proto=vocabulary_model)
    names = [pieces.id_to_piece(n) for n in range(4, len(pieces))]
    (folder / "pieces.txt").write_text("".join(f"{name}\n" for name in names), "utf-8")
    return steps_of(python, __file__, json.dumps(configuration(folder, data)))


def configuration(folder, data):
    def side(language):
        return {
            "lang": language,
            "level": "bpe",
            "max_length": 128,
            "voc_file": str(folder / "pieces.txt"),
            "tokenizer_type": "sentencepiece",
            "tokenizer_cfg": {"model_file": str(folder / "pieces.model")},
        }

    stack = {
        "type": "transformer",
        "num_layers": 3,
        "num_heads": 4,
        "hidden_size": 256,
        "ff_size": 512,
        "dropout": 0.1,
        "layer_norm": "pre",
        "embeddings": {"embedding_dim": 256, "scale": True},
    }
    return {
        "name": "benchmark",
        "model_dir": str(folder / "joeynmt"),
        "use_cuda": False,
        "data": {
            "train": str(data / "train"),
            "dev": str(data / "val"),
            "dataset_type": "plain",
            "src": side("en"),
            "trg": side("de"),
            "special_symbols": {},
        },
        "training": {
            "optimizer": "adam",
            "scheduling": "warmupinversesquareroot",
            "batch_size": 30,
            "batch_type": "sentence",
            "label_smoothing": 0.1,
            "clip_grad_norm": 1.0,
            "epochs": 100,
            "validation_freq": 10**9,
        },
        "testing": {"eval_metrics": ["bleu"]},
        "model": {
            "tied_embeddings": True,
            "tied_softmax": True,
            "encoder": stack,
            "decoder": stack,
        },
    }


def serve(config):
    import torch
    from joeynmt import training

    logging.disable(logging.INFO)
    torch.set_num_threads(1)
    step = training.TrainManager._train_step

    def reported_step(self, batch):
        result = step(self, batch)
        report(int(batch.ntokens))
        return result

    training.TrainManager._train_step = reported_step
    Path(config["model_dir"]).mkdir()
    training.train(0, 1, config, skip_test=True)


if __name__ == "__main__":
    serve(json.loads(sys.argv[1]))
