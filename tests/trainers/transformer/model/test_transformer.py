import pytest
import torch

from azsup_trainers.transformer.decode.decoder import CachedDecoder
from azsup_trainers.transformer.model import loss
from azsup_trainers.transformer.model.cpu_ops import CpuOps
from azsup_trainers.transformer.model.ops import Ops
from azsup_trainers.transformer.model.transformer import Shape, Transformer
from tests.trainers.transformer.small import PIECES, random_corpus, random_model, step_of


@pytest.fixture
def corpus(tmp_path):
    return random_corpus(tmp_path)


def loss_and_gradients(model, batch, ops, bf16=False):
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        total = model(batch, ops, 0.1)
    gradients = torch.autograd.grad(total / 7, list(model.parameters()))
    return total, torch.cat([gradient.flatten() for gradient in gradients])


@pytest.mark.parametrize(("d_model", "shared"), [(32, False), (24, True)])
def test_the_cpu_tricks_compute_what_the_plain_operations_do(corpus, monkeypatch, d_model, shared):
    monkeypatch.setitem(loss._CPU_CHUNK_ROWS, torch.float32, 16)
    model, (batch,) = random_model(d_model, shared), step_of(corpus, range(12)).batches
    fast, plain = (loss_and_gradients(model, batch, ops) for ops in (CpuOps(), Ops()))
    torch.testing.assert_close(fast, plain, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("ops", [Ops, CpuOps])
def test_bf16_stays_close_to_fp32(corpus, ops):
    model, (batch,) = random_model(), step_of(corpus, range(12)).batches
    exact, rounded = (loss_and_gradients(model, batch, ops(), bf16) for bf16 in (False, True))
    assert rounded[0] != exact[0]
    assert rounded[0].item() == pytest.approx(exact[0].item(), rel=0.01)
    assert torch.cosine_similarity(exact[1], rounded[1], dim=0) > 0.99


def test_padding_changes_nothing(corpus):
    model = random_model()
    together = model(step_of(corpus, range(6)).batches[0], Ops())
    alone = step_of(corpus, *([pair] for pair in range(6))).batches
    torch.testing.assert_close(together, sum(model(batch, Ops()) for batch in alone))


def test_the_cache_scores_a_sentence_as_the_whole_pass_does(corpus):
    model, (batch,) = random_model(), step_of(corpus, range(6)).batches
    decoder = CachedDecoder(model, batch.source, batch.source_lengths)
    scores = torch.stack([decoder.next_scores(ids) for ids in batch.target.T], dim=1)
    stepwise = -scores.flatten(0, 1)[batch.real, batch.labels].sum()
    torch.testing.assert_close(stepwise, model(batch, Ops()))


def test_pieces_that_it_cannot_write_get_no_probability_in_training_or_search(corpus):
    trained, (batch,) = random_model(), step_of(corpus, range(2)).batches
    trained.write_only(torch.bincount(batch.labels, minlength=PIECES))
    model = random_model()
    model.load_state_dict(trained.state_dict())
    decoder = CachedDecoder(model, batch.source, batch.source_lengths)
    scores = torch.stack([decoder.next_scores(ids) for ids in batch.target.T], dim=1)
    assert scores[0, 0].isfinite().nonzero().flatten().tolist() == batch.labels.unique().tolist()
    stepwise = -scores.flatten(0, 1)[batch.real, batch.labels].sum()
    torch.testing.assert_close(stepwise, model(batch, Ops()))
    assert stepwise < random_model()(batch, Ops())


@pytest.mark.parametrize("ops", [Ops, CpuOps])
def test_dropout_keeps_the_mean_and_follows_its_seed(ops):
    ones = torch.ones(300, 100)
    one_pass = ops(0.25, seed=1)
    first, second = one_pass.dropout(ones), one_pass.residual(0 * ones, ones)
    assert first.mean().item() == pytest.approx(1, abs=0.02)
    assert ((first == 0) & (second == 0)).float().mean().item() == pytest.approx(1 / 16, abs=0.01)
    assert torch.equal(first, ops(0.25, seed=1).dropout(ones))
    assert not torch.equal(first, ops(0.25, seed=2).dropout(ones))


def test_a_shared_vocabulary_has_one_embedding():
    def size(shared):
        model = Transformer(Shape(50, 50, shared, 1, 1, 16, 2, 16))
        return sum(parameter.numel() for parameter in model.parameters())

    assert size(False) - size(True) == 50 * 16
