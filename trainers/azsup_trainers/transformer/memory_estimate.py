"""How much memory a run will take, from its settings alone."""

from typing import TYPE_CHECKING

from azsup.trainer import Memory

if TYPE_CHECKING:
    from azsup_trainers.transformer.settings import TransformerSettings

_MB = 10**6
# Measured: the interpreter, torch and numba; a loader's worker.
_PROCESS_BYTES, _WORKER_BYTES = 520 * _MB, 35 * _MB
# Reasoned: CUDA's libraries on the host, and its context on the card.
_CUDA_HOST_BYTES, _CUDA_CONTEXT_BYTES = 1500 * _MB, 600 * _MB
_TOKENS_A_SENTENCE = 40
_GENERATED_PIECES = 1000


def estimate_memory(settings: "TransformerSettings") -> Memory:
    width, layers = settings.d_model, settings.encoder_layers + settings.decoder_layers
    pieces = settings.vocabulary_size
    if settings.train_source is None:
        pieces = min(pieces, _GENERATED_PIECES)
    attentions = layers + settings.decoder_layers
    embeddings = pieces * width * (1 if settings.shared_vocabulary else 2)
    weight_bytes = 4 * (embeddings + attentions * 4 * width**2 + layers * 2 * width * settings.d_ff)

    tokens = min(settings.batch_size, settings.micro_batch or settings.batch_size)
    if settings.batch_unit == "sentences":
        tokens *= _TOKENS_A_SENTENCE
    # What the backward pass needs of each token.
    floats = tokens * (attentions * 7 * width + layers * (2 * width + settings.d_ff))
    host_bytes = _PROCESS_BYTES + settings.workers * _WORKER_BYTES
    if settings.device == "cpu":
        lanes = min(settings.threads or 1, 4)
        # Weights, two moments, a checkpoint's or an average's copies, and each lane's gradients.
        held = (5 + lanes) * weight_bytes + 4 * floats * min(lanes, settings.accumulate)
        return Memory(host_bytes + held)
    float_bytes = 4 if settings.precision == "fp32" else 3  # Norms and residuals stay in fp32.
    logit_bytes = 14 * tokens * pieces  # Logits, log-probabilities, and their gradients.
    on_gpu = _CUDA_CONTEXT_BYTES + 5 * weight_bytes + float_bytes * floats + logit_bytes
    return Memory(host_bytes + _CUDA_HOST_BYTES + 3 * weight_bytes, on_gpu)
