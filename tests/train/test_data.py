from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from torch.nn import functional as F

from edgekit.core.manifest import Symmetry
from edgekit.data import Sample
from edgekit.nn.assign import IGNORE
from edgekit.nn.detector import Knowledge
from edgekit.nn.head import to_boxes
from edgekit.runtime.preprocess import Preprocessor
from edgekit.train.data.augment import Crop, CropSettings, random_crop, tilt
from edgekit.train.data.cache import ImageCache
from edgekit.train.data.hard_negatives import PRIOR_BOXES, HardNegativeMiner
from edgekit.train.data.loader import POOL_SIZE, BatchLoader
from edgekit.train.data.photometric import jitter_light
from edgekit.train.data.sampler import CropSampler, InputSpec, boxes_share_orientation, crop_side
from edgekit.train.data.views import View, allowed_views
from edgekit.train.objective import Objective
from tests.helpers import save_image, untrained

DEFECT, LOOKALIKE = [300, 100, 340, 120], [40, 330, 60, 350]
ALL_VIEWS = allowed_views(Symmetry())


@pytest.fixture(autouse=True)
def usual_batches(monkeypatch):
    """These tests count the crops in one batch."""
    monkeypatch.setattr("edgekit.train.data.sampler.BATCH_PIXELS", 32 * 128**2)


@pytest.fixture(autouse=True)
def steady_light(monkeypatch):
    """These tests tell objects apart by their grey levels."""
    monkeypatch.setattr("edgekit.train.data.sampler.jitter_light", lambda _, pixels: pixels)


def crops_from(samples, needs, **symmetry):
    return CropSampler(
        samples,
        ImageCache(Preprocessor(1)),
        needs,
        symmetry=Symmetry(**symmetry),
        seed=(0,),
        device=torch.device("cpu"),
    )


@pytest.fixture
def crops_of(tmp_path):
    pixels = np.zeros((400, 500), np.uint8)
    pixels[100:120, 300:340], pixels[330:350, 40:60] = 255, 120
    Image.fromarray(pixels).save(tmp_path / "board.png")
    samples = [Sample(tmp_path / "board.png", (500, 400), np.array([DEFECT], "f"), np.array([1]))]

    def make(multiple=16, context=0, **symmetry):
        return crops_from(samples, InputSpec(multiple, context), **symmetry)

    return make


@pytest.mark.parametrize("view", ALL_VIEWS)
def test_boxes_stay_on_their_pixels(crops_of, view):
    batch = crops_of()(3).transformed(view)
    shown = batch.targets.labels[:, 0] == 1
    assert shown.sum() > 10
    for pixels, box in zip(batch.pixels[shown], batch.targets.boxes[shown, 0], strict=True):
        y, x, _ = (pixels > 190).nonzero().T
        assert [x.min(), y.min(), x.max() + 1, y.max() + 1] == pytest.approx(box.tolist(), abs=0.51)


def test_a_model_with_coarse_levels_gets_the_same_crops_in_mosaics(crops_of):
    single, joined = crops_of(), crops_of(multiple=128)
    single.multiple = joined.multiple  # So that both show the same padding.
    loose, mosaics = single(3), joined(3)
    assert mosaics.pixels.shape == (2, 512, 512, 1)
    assert (mosaics.targets.labels == 1).sum() == (loose.targets.labels == 1).sum()
    assert torch.equal(mosaics.pixels[1, 128:256, 256:384], loose.pixels[16 + 6])
    for pixels, boxes, labels in zip(mosaics.pixels, *mosaics.targets[:2], strict=True):
        for x1, y1, x2, y2 in boxes[labels == 1].round().int():
            assert (pixels[y1:y2, x1:x2] > 190).float().mean() > 0.9
        assert [120, 0, 136, 512] in boxes[labels == IGNORE].tolist()


def test_crops_fill_a_models_context_as_far_as_the_images_allow(crops_of):
    assert [crops_of(context=context).side for context in (64, 224, 640)] == [128, 224, 512]


@pytest.mark.parametrize("multiple", [16, 64])
def test_masks_stay_on_their_pixels(tmp_path, multiple):
    wedge = (300, 100, 400, 100, 300, 160)
    picture = Image.new("L", (500, 400))
    ImageDraw.Draw(picture).polygon(wedge, 255)
    picture.save(tmp_path / "board.png")
    boxes = np.array([[20, 20, 40, 40]] * 30 + [[300, 100, 400, 160]], "f")
    sample = Sample(tmp_path / "board.png", picture.size, boxes, np.arange(31) // 30, outlines=((),) * 30 + ((wedge,),))
    batch = crops_from([sample], InputSpec(multiple, mask_side=32))(0).transformed(View(swap=True, flip_x=True))
    boxes, labels, masks = batch.targets
    assert (labels == 1).sum() > 3 and not masks[labels == 0].any()
    for image, place in (labels == 1).nonzero():
        x1, y1, x2, y2 = boxes[image, place].round().int()
        shown = F.interpolate(batch.pixels[image, y1:y2, x1:x2, 0][None, None], 32, mode="nearest-exact")[0, 0] > 128
        assert (shown == masks[image, place]).float().mean() > 0.95


@pytest.mark.parametrize(("greys", "blended"), [((0, 255), False), ((60, 200), True)])
def test_zooming_blends_pixels_unless_the_image_is_thresholded(tmp_path, greys, blended):
    Image.fromarray(np.random.default_rng(0).choice(np.uint8(greys), (300, 300))).save(tmp_path / "noise.png")
    sample = Sample(tmp_path / "noise.png", (300, 300), np.array([LOOKALIKE], "f") / 2, np.array([0]))
    assert (max(len(crop.unique()) for crop in crops_from([sample], InputSpec(16))(0).pixels) > 2) == blended


@pytest.mark.parametrize(("box", "image", "side"), [(40, 640, 128), (120, 640, 160), (190, 640, 192), (160, 200, 208)])
def test_a_crop_holds_its_boxes_and_little_more(box, image, side):
    sample = Sample(None, (image, image), np.array([[0, 0, box, 20]], "f"), np.array([0]))
    assert crop_side([sample], InputSpec(16)) == side


@pytest.mark.parametrize(("good", "blended"), [(19, False), (20, True)])
def test_scarce_defects_are_blended_with_good_boards(crops_of, tmp_path, good, blended):
    Image.fromarray(np.full((400, 500), 90, np.uint8)).save(tmp_path / "good.png")
    samples = [*crops_of().samples, *(Sample.without_boxes(tmp_path / "good.png") for _ in range(good))]
    pixels, (_, labels, _), *_ = crops_from(samples, InputSpec(16))(0)
    brightest = pixels[(labels == 1).any(dim=1)].flatten(1).amax(dim=1)
    assert brightest.min() > 135 and (brightest < 255).any() == blended


@pytest.mark.parametrize("seed", range(8))
def test_a_tilted_box_still_fits_its_object(seed):
    picture = Image.new("L", (128, 128))
    ImageDraw.Draw(picture).ellipse([70, 20, 81, 89], 255)
    pixels, boxes = torch.tensor(np.atleast_3d(picture)), torch.tensor([[70.0, 20, 82, 90]])
    tilted = tilt(np.random.default_rng(seed), Crop(pixels, boxes, torch.tensor([0]), torch.zeros(1, 0, 0)))
    y, x, _ = (tilted.pixels > 127).nonzero().T
    assert not torch.equal(tilted.pixels, pixels) and tilted.labels.tolist() == [0]
    assert [x.min(), y.min(), x.max() + 1, y.max() + 1] == pytest.approx(tilted.boxes[0].tolist(), abs=1)


@pytest.mark.parametrize(("multiple", "padding"), [(1, 0), (32, 24)])
def test_crops_show_the_padding_that_the_runtime_adds(multiple, padding):
    image = np.tile(np.arange(200, dtype=np.uint8), (200, 1))[..., None]
    focus, rng = (Sample(None, (200, 200), np.zeros((0, 4)), np.zeros(0)), None), np.random.default_rng(0)
    crops = [random_crop(rng, image, focus, 128, CropSettings(zoom=0), multiple=multiple) for _ in range(20)]
    assert max((crop.pixels[0] == 199).sum() for crop in crops) == 1 + padding


def test_boxes_that_lie_one_way_are_seldom_turned(tmp_path):
    def sample(*boxes):
        return Sample(save_image(tmp_path / "strip.png"), (100, 80), np.array(boxes, "f"), np.zeros(len(boxes), int))

    wide, tall = [20, 30, 70, 40], [30, 20, 40, 70]
    assert not boxes_share_orientation([sample(wide, tall)] * 20) and not boxes_share_orientation(
        [sample([0, 0, 15, 10])] * 3
    )
    crops = crops_from([sample(wide)] * 20, InputSpec(16))
    x1, y1, x2, y2 = torch.cat([crops(n).transformed(view).targets.boxes[:, 0] for n, view in enumerate(crops.views)]).T
    assert 0.02 < (y2 - y1 > x2 - x1).float().mean() < 0.2


def test_without_turning_a_wide_box_stays_wide(crops_of):
    boxes, labels, _ = crops_of(turn=False)(0).targets
    x1, y1, x2, y2 = boxes[labels == 1].T
    assert (x2 - x1 > y2 - y1).all()


def test_light_varies_both_ways_and_never_washes_a_crop_out():
    rng, crop = np.random.default_rng(0), np.tile(np.uint8([100, 140]), (16, 8))[..., None]
    dark, bright = np.moveaxis([np.sort(jitter_light(rng, crop)[8, 8:10, 0]) for _ in range(300)], 1, 0)
    assert dark.min() < 60 and dark.max() > 170 and np.median(bright - dark) > 30 and dark.max() < 255


def test_views_respect_polarity():
    grid = torch.arange(4).reshape(2, 2)

    def seen(**symmetry):
        return sorted(view.apply_to_grid(grid, 0).tolist() for view in allowed_views(Symmetry(**symmetry)))

    assert seen(mirror=False) == sorted(grid.rot90(turns).tolist() for turns in range(4))
    assert seen(turn=False) == [grid.tolist(), grid.fliplr().tolist()]
    assert seen(mirror=False, turn=False) == [grid.tolist()]


@pytest.mark.parametrize("view", ALL_VIEWS)
def test_a_teachers_boxes_turn_with_the_image(view):
    distances, scores = torch.rand(1, 4, 4, 4) * 20, torch.zeros(1, 1, 4, 4)
    scores[0, 0, 0, 1] = 1
    turned = view.apply_to_knowledge(Knowledge({}, {}, {8: scores}, {8: distances}))
    box = to_boxes(turned.distances)[8][0][:, turned.scores[8][0, 0] == 1][:, 0]
    assert torch.allclose(box, view.apply_to_boxes(to_boxes({8: distances})[8][0, :, 0, 1], 32), atol=1e-5)


def test_hard_negatives_are_found_and_then_cropped(crops_of):
    crops, model = crops_of(), untrained("ghost-pico").model
    model.decode = lambda _: (torch.tensor([[DEFECT, LOOKALIKE]]).float(), torch.tensor([[[0, 0.9], [0.8, 0]]]))
    miner = HardNegativeMiner(crops)
    miner.mine(model, pixels=1)
    assert miner.spots[0, :2].tolist() == [pytest.approx([*LOOKALIKE, 0.8]), [0] * 5]

    def showing_it(spots):
        return sum(((crop > 60) & (crop < 190)).any() for n in range(4) for crop in crops(n, spots).pixels)

    assert showing_it(miner.spots.numpy()) > 4 * showing_it(np.zeros((1, 1, 5)))


def test_a_state_saved_without_the_good_boards_keeps_its_hard_negatives(crops_of):
    before = HardNegativeMiner(crops := crops_of())
    before.spots.fill_(1)
    after = HardNegativeMiner(crops_from(crops.samples * 2, InputSpec(16)))
    after.load_state_dict(before.state_dict())
    assert after.spots.mean(dim=(1, 2)).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("boxes", "symmetry", "shift"),
    [
        (300, {}, (-2, 1)),
        (300, {"turn": False}, (-2, 0)),
        (300, {"turn": False, "mirror": False}, (0, 0)),
        (200, {}, (0, 0)),  # Too few to tell a shift from the model's own error.
    ],
)
def test_the_labels_shift_is_measured_along_the_axes_that_views_reverse(crops_of, boxes, symmetry, shift):
    crops = crops_from(crops_of().samples * boxes, InputSpec(16), **symmetry)
    miner, model = HardNegativeMiner(crops), untrained("ghost-pico").model
    found = torch.tensor([[DEFECT, LOOKALIKE]]) + torch.tensor([2.0, -1, 2, -1])
    model.decode = lambda _: (found, torch.tensor([[[0, 0.9], [0.8, 0]]]))
    for _ in range(PRIOR_BOXES):
        miner.mine(model, pixels=1)
    assert miner.label_shift == (shift[0] / 2, shift[1] / 2)  # Half way from where it started.


def test_a_shift_is_taken_off_the_labels_before_they_are_zoomed(crops_of):
    (true,) = crops_of().samples
    shifted, image = replace(true, boxes=true.boxes + np.array([-3, 2, -3, 2])), np.zeros((400, 500, 1), np.uint8)
    right, moved_back = (
        random_crop(np.random.default_rng(0), image, (sample, true.boxes[0]), 128, CropSettings(shift=shift)).boxes
        for sample, shift in ((true, (0, 0)), (shifted, (-3, 2)))
    )
    assert right[0].any() and torch.allclose(moved_back, right)


def test_zoom_fades_out_as_the_budget_runs_down(crops_of):
    def widths(used):
        loader = BatchLoader(crops_of(), Objective(untrained("ghost-pico").model), reuse=1)
        boxes, labels, _ = loader(POOL_SIZE, used).targets
        return (boxes[..., 2:] - boxes[..., :2]).amax(dim=2)[labels == 1]

    assert widths(0.3).max() > 44 and widths(0.99).max() == pytest.approx(40, abs=0.5)


def test_a_batch_is_prepared_once_and_reused_in_new_views(crops_of):
    objective, prepared = Objective(untrained("ghost-pico").model), []
    objective.prepare = lambda batch: prepared.append(batch) or batch
    loader = BatchLoader(crops_of(), objective, reuse=2)
    first, second, third = (loader(step, 0) for step in (0, POOL_SIZE, 2 * POOL_SIZE))
    assert len(prepared) == 2
    assert torch.equal(second.pixels, first.transformed(View(flip_y=True)).pixels)
    assert torch.equal(third.pixels, prepared[1].pixels)
