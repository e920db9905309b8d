import itertools
from dataclasses import replace

import pytest
import timm
import torch
from torch.utils.flop_counter import FlopCounterMode

from TumorTransformerLib.learning.ensemble import Inputs
from TumorTransformerLib.learning.radioformer.maps import explain
from TumorTransformerLib.learning.radioformer.recipes import RECIPES
from TumorTransformerLib.learning.radioformer.windows import CENTRE, random_windows
from TumorTransformerLib.models import slice_encoder
from TumorTransformerLib.models.config import RadioFormerConfig
from TumorTransformerLib.models.pretrained import pretrained_weights
from TumorTransformerLib.models.radioformer import RadioFormer
from TumorTransformerLib.models.slice_encoder import SliceEncoder

ABLATIONS = [{"order": "".join(order)} for order in itertools.permutations("CNH")] + [
    {"level2": "mean"},
    {"level3": "mean"},
]


def network_of(recipe, sequences=2, **changes):
    torch.manual_seed(0)
    config = replace(RECIPES[recipe].network, encoder_depth=1, **changes)
    return RadioFormer(SliceEncoder.pretrained(replace(config, token_width=0)), sequences, 3)


def windows(batch=1, sequences=2):
    values = torch.rand(batch, sequences + 1, 14, 112, 112, generator=torch.Generator().manual_seed(1))
    values[:, -1] = 0
    values[:, -1, 3:11, 20:90, 30:80] = 1
    return values


def read(network, values, present=None):
    present = torch.ones(len(values), values.shape[1] - 1, dtype=torch.bool) if present is None else present
    return network(network.encoder(values, present), present, torch.full((len(values),), 3.0))


def test_the_papers_network_has_the_size_that_its_description_gives():
    network = RadioFormer(SliceEncoder(RadioFormerConfig()), 8, 7).eval()
    block = 12 * 384**2
    matrices = sum(p.numel() for name, p in network.named_parameters() if name.endswith("weight") and p.ndim > 1)
    assert matrices == (12 + 2 + 4) * block + 3 * 16 * 16 * 384 + 8 * 384**2 + 7 * 384
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        read(network, windows(sequences=8))
    attention_products = counter.get_flop_counts()["Global"][torch.ops.aten.bmm]
    assert counter.get_total_flops() - attention_products == pytest.approx(209.8e9, rel=0.01)  # as published


def test_level_one_is_timms_pretrained_vit():
    config = RadioFormerConfig()
    weights = timm.models.vision_transformer.checkpoint_filter_fn(
        pretrained_weights(config.encoder), plain := timm.create_model("vit_small_patch16_224", img_size=112).eval()
    )
    plain.load_state_dict(weights)
    values = windows(sequences=1)
    with torch.no_grad():
        tokens = SliceEncoder.pretrained(config).eval()(values, torch.ones(1, 1, dtype=torch.bool))
        assert tokens.shape == (1, 1, 12, 49, 384)
        assert torch.allclose(tokens[0, 0, 5], plain.forward_features(values[:, 0, 5:8])[0, 1:], atol=1e-3)


def test_rounding_does_not_turn_the_shared_encoders_directions_round(monkeypatch):
    config, textures = replace(RECIPES["quick"].network, encoder_depth=1), slice_encoder._textures()
    first = SliceEncoder.pretrained(config).projection.weight
    monkeypatch.setattr(slice_encoder, "_textures", lambda: textures * (1 + 1e-6))
    assert torch.cosine_similarity(first, SliceEncoder.pretrained(config).projection.weight).min() > 0.999


@torch.no_grad()
def test_levels_two_and_three_are_the_papers_equations_and_blind_to_slice_order():
    network = network_of("paper").eval()
    (head,) = network.heads
    tokens, present = torch.randn(1, 2, 12, 49, 384), torch.ones(1, 2, dtype=torch.bool)
    values = head.stages["C"].linear(torch.cat([tokens[0, 0], tokens[0, 1]], dim=-1))
    for stage in (head.stages["N"], head.stages["H"]):
        values = torch.cat([stage.norm(values), stage.token.expand(len(values), 1, -1)], dim=1)
        values = torch.nn.Sequential(*stage.blocks)(values)[None, :, -1]
    expected = head.classifier(head.norm(values))
    for order in (torch.arange(12), torch.randperm(12)):
        assert torch.allclose(network(tokens[:, :, order], present, torch.zeros(1)).logits, expected, atol=1e-4)


@pytest.mark.parametrize("recipe", ["paper", "full"])
@pytest.mark.parametrize("ablation", ABLATIONS, ids=str)
def test_every_ablation_trains_all_its_parameters(recipe, ablation):
    network = network_of(recipe, members=1, level2_depth=2, **ablation)
    reading = read(network, windows())
    assert reading.logits.shape == (1, 1, 3) and reading.attention.shape == (1, 12, 49)
    reading.logits[..., 0].sum().backward()
    assert [name for name, p in network.named_parameters() if p.grad is None or not p.grad.any()] == []


@torch.no_grad()
@pytest.mark.parametrize("ablation", ABLATIONS, ids=str)
def test_an_absent_sequence_cannot_change_the_answer(ablation):
    network, values = network_of("quick", **ablation).eval(), windows()
    present, size = torch.tensor([[True, False]]), torch.zeros(1)
    tokens = network.encoder(values, present)
    values[:, 1] = 50
    assert torch.equal(network.encoder(values, present), tokens)
    expected = network(tokens, present, size).logits
    tokens[:, 1] = torch.randn_like(tokens[:, 1])  # as when training drops a sequence whose tokens are cached
    assert torch.allclose(network(tokens, present, size).logits, expected, atol=1e-6)


@torch.no_grad()
def test_cases_in_a_batch_do_not_see_each_other():
    network, values = network_of("quick").eval(), windows(batch=3)
    assert torch.allclose(read(network, values).logits[:, 1], read(network, values[1:2]).logits[:, 0], atol=1e-6)


def test_evidence_lies_where_the_case_differs_and_sums_to_the_lead():
    network = network_of("paper").eval().requires_grad_(False)
    inputs = Inputs(None, torch.ones(1, 2, dtype=torch.bool), torch.zeros(1), None)
    baseline = torch.randn(1, 2, 12, 49, 384)
    tokens = baseline.clone()
    tokens[0, 1, 4, 30] += torch.randn(384)
    _, evidence, gained = explain(network, tokens, baseline, inputs)
    own, blank = (network(values, inputs.present, inputs.size).logits[0, 0] for values in (tokens, baseline))
    own, blank = own - own.mean(), blank - blank.mean()
    assert gained.count_nonzero() == 3
    assert gained[:, 1, 4, 30] == pytest.approx(own - blank, rel=0.02)
    assert evidence.sum(dim=(1, 2)) == pytest.approx(own, abs=1e-4)


def test_random_windows_move_all_sequences_together_without_scaling():
    torch.manual_seed(0)
    crops = torch.zeros(24, 2, 16, 128, 128)
    crops[:, :, 4:6, 40:50, 70:90] = 1
    moved = random_windows(crops, 45)
    assert moved.shape[2:] == CENTRE.of(crops).shape[2:] and torch.equal(moved[:, 0], moved[:, 1])
    assert moved[:, 0].sum(dim=(1, 2, 3)) == pytest.approx(400, rel=0.02)
    assert set(moved[:, 0].sum(dim=(2, 3)).argmax(dim=1).tolist()) == {2, 3, 4, 8, 9, 10}
