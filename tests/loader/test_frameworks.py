"""Loaders that Lightning, accelerate and timm build or rebuild."""

import pytest
import torch
import torchvision.transforms as v1
from support.loading import assert_same_batches, labels_of, numbered
from torch.utils.data import SequentialSampler

import torchdali

pytestmark = pytest.mark.filterwarnings("ignore")

SMALL = v1.Compose([v1.Resize((8, 8)), v1.ToTensor()])


@pytest.fixture
def dataset(folder):
    return numbered(folder, SMALL)


@pytest.mark.parametrize(
    "arguments",
    [
        {"batch_size": 4, "shuffle": True, "drop_last": True, "num_workers": 1},
        {"batch_sampler": [[3, 1], [2]]},
    ],
)
def test_wrap_a_stock_loader(arguments, dataset):
    stock = torch.utils.data.DataLoader(dataset, **arguments)
    wrapped = torchdali.wrap(stock, device="cpu")
    torch.manual_seed(0)
    batches = list(wrapped)
    torch.manual_seed(0)
    assert_same_batches(batches, stock)
    assert (wrapped.report().route, len(wrapped)) == ("compiled", len(stock))
    assert torchdali.wrap(wrapped) is wrapped
    again = torchdali.wrap(wrapped, dtype=torch.half)
    assert (again.device, again.dtype) == ("cpu", torch.half)


def test_wrap_refuses_what_it_would_change(dataset):
    class Endless(torch.utils.data.DataLoader):
        def __iter__(self):
            while True:
                yield from super().__iter__()

    with pytest.raises(TypeError, match="__iter__ of its own"):
        torchdali.wrap(Endless(dataset))
    with pytest.raises(TypeError, match="neither is nor holds"):
        torchdali.wrap([1, 2])


def test_wrap_keeps_what_accelerate_adds(dataset):
    from accelerate import Accelerator
    from accelerate.data_loader import prepare_data_loader

    accelerator = Accelerator(cpu=True)
    prepared = accelerator.prepare(torch.utils.data.DataLoader(dataset, 10))
    wrapped = torchdali.wrap(prepared, device="cpu")
    assert [accelerator.gradient_state.end_of_dataloader for _ in wrapped] == [False, False, True]
    assert (wrapped.report().route, wrapped.report().samples) == ("compiled", 23)
    assert type(prepared.base_dataloader) is torch.utils.data.DataLoader

    stock = torch.utils.data.DataLoader(dataset, 4, shuffle=True)
    sharded = prepare_data_loader(
        stock, num_processes=2, process_index=1, use_seedable_sampler=True
    )
    wrapped = torchdali.wrap(sharded, device="cpu")
    for _ in range(2):
        batches = list(wrapped)
        assert_same_batches(batches, sharded)


@pytest.mark.parametrize("prefetcher", [True, False])
def test_wrap_timms_loader(prefetcher, folder):
    from timm.data import ImageDataset, create_loader

    loader = create_loader(
        ImageDataset(str(folder)),
        input_size=(3, 16, 16),
        batch_size=6,
        num_workers=1,
        use_prefetcher=prefetcher,
        device=torch.device("cpu"),
    )
    wrapped = torchdali.wrap(loader, device="cpu")
    assert_same_batches(wrapped, loader)
    assert wrapped.report().samples == 23


def make_module():
    import lightning

    class Recorder(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(()))
            self.seen = []

        def training_step(self, batch):
            self.seen.append(batch[1].tolist())
            return self.weight * batch[0].mean()

        def predict_step(self, batch):
            return batch

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    return Recorder()


def make_trainer(**options):
    import lightning

    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(accelerator="cpu", enable_checkpointing=False, **quiet, **options)


def test_lightning_keeps_our_keywords_when_it_rebuilds(dataset):
    from lightning.fabric.utilities.data import _update_dataloader

    keywords = {"device": "cpu", "dtype": torch.half, "shard": "exact", "on_error": "skip"}
    loader = torchdali.DataLoader(dataset, batch_size=5, route="compiled", **keywords)
    predictions = make_trainer().predict(make_module(), loader)
    assert labels_of(predictions) == list(range(23))
    assert predictions[0][0].dtype == torch.half
    rebuilt = _update_dataloader(loader, SequentialSampler(dataset))
    assert type(rebuilt) is torchdali.DataLoader
    assert {name: getattr(rebuilt, name) for name in keywords} == keywords


@pytest.mark.parametrize("steps", [4, 6, 8])
def test_lightning_resumes_from_its_checkpoint(steps, dataset, tmp_path):
    def fit(seed, checkpoint=None, **limits):
        torch.manual_seed(seed)
        module, trainer = make_module(), make_trainer(**limits)
        loader = torchdali.DataLoader(dataset, batch_size=4, shuffle=True, device="cpu")
        trainer.fit(module, loader, ckpt_path=checkpoint)
        return module.seen, trainer

    import lightning

    class SaveOnTheWay(lightning.Callback):
        def on_train_batch_end(self, trainer, *_):
            if trainer.global_step == steps:
                trainer.save_checkpoint(tmp_path / "saved.ckpt")

    unbroken, _ = fit(0, max_epochs=3, callbacks=[SaveOnTheWay()])
    resumed, _ = fit(1, tmp_path / "saved.ckpt", max_epochs=3)
    assert resumed == unbroken[steps:]
