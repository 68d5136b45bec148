import math

import pytest
import torch

from gatecap.text.vocabulary import END, START, UNKNOWN
from gatecap_trainer.papers.honda.decoder import GatedDecoder
from gatecap_trainer.papers.honda.losses import Batch, caption_losses, word_log_probs
from gatecap_trainer.papers.honda.settings import Decoder, Fitting
from gatecap_trainer.tokens import PAD

TARGETS = torch.tensor([[3, 4, 5, END], [6, END, PAD, PAD]])


def decoder(**settings):
    torch.manual_seed(0)
    return GatedDecoder(Decoder(width=8, embedding_width=0, **settings), 5, 7).eval()


@pytest.mark.parametrize("cell", ["lstm", "gru"])
@pytest.mark.parametrize("entry", ["input", "state"])
@pytest.mark.parametrize("gate", ["context", "constant", "none"])
def test_the_exported_step_is_the_trained_model(cell, entry, gate):
    model, condition = decoder(cell=cell, entry=entry, gate=gate), torch.randn(2, 5)
    mixed = model(condition, TARGETS)
    token, state = torch.full((2, 1), START), torch.zeros(2, model.state_size)
    for time in range(2):
        log_probs, gates, state = model.step(token, state, condition)
        torch.testing.assert_close(log_probs, model.output(mixed.states[:, time]).log_softmax(1))
        expected = mixed.gate_logits[:, time].sigmoid() * (gate != "none")
        torch.testing.assert_close(gates[:, 0], expected)
        token = TARGETS[:, time : time + 1]


def test_an_open_gate_gives_the_papers_unit_value():
    model, image = decoder(gate="constant"), torch.randn(1, 8)
    mixed = model.mix(image, 1e4 * torch.tanh(model.key(image)).unsqueeze(1))
    torch.testing.assert_close(
        mixed.states[0, 0], torch.nn.functional.normalize(model.value(image))[0]
    )


def test_the_losses_are_the_papers():
    model, condition = decoder(), torch.randn(2, 5)
    for parameter in model.parameters():
        torch.nn.init.zeros_(parameter)  # every word is as likely, and every gate is one half
    batch = Batch(condition, TARGETS, TARGETS == 4)
    losses = caption_losses(model, batch, Fitting(gate_alpha=16, gate_weight=1))
    assert losses["words"].item() == pytest.approx(math.log(7))
    assert losses["gate"].item() == pytest.approx(math.log(2) * (16 + 5) / 6)
    in_parts = caption_losses(model, batch, Fitting(gate_alpha=16, gate_weight=1), parts=2)
    assert in_parts["gate"].item() == pytest.approx(math.log(2) * ((16 + 3) / 4 + 1))


def test_samples_follow_the_model_and_stop_at_the_end():
    model, condition = decoder(), torch.randn(1, 5).expand(4000, 5)
    rows = model.sample(condition, 6)
    assert not (rows == UNKNOWN).any()
    assert (rows[:, 1:][(rows == END).cumsum(1)[:, :-1] > 0] == PAD).all()
    allowed = torch.tensor([[END], [3], [4], [5], [6]])
    expected = word_log_probs(model, model(condition[:5], allowed), allowed)[:, 0].softmax(0)
    assert (rows[:, 0] == allowed).float().mean(1).tolist() == pytest.approx(
        expected.tolist(), abs=0.03
    )
