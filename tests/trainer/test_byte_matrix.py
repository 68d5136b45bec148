import numpy as np
import onnx
import pytest
import torch

from gatecap.runtime.gpu_graphs import rewrite_for_gpu
from gatecap.runtime.sessions import Session
from gatecap_trainer.export.graphs import Network, to_onnx
from gatecap_trainer.older.byte_matrix import ByteMatrix


class Product(ByteMatrix):
    def forward(self, vectors):
        return self.dot(vectors)


@pytest.mark.parametrize("for_gpu", [False, True])
def test_the_exported_product_is_as_exact_as_floats_even_at_the_extremes(tmp_path, for_gpu):
    torch.manual_seed(0)
    codes = torch.randint(-127, 128, (500, 144), dtype=torch.int8)
    codes[0], codes[1] = 127, -127  # these would overflow AVX2's signed product
    vectors = torch.cat([torch.randn(3, 144), torch.ones(1, 144), torch.zeros(1, 144)])
    model = to_onnx(Network("product", Product(codes), {"vectors": vectors}, ("scores",)))
    assert not for_gpu or rewrite_for_gpu(model)
    assert ("MatMulInteger" in [node.op_type for node in model.graph.node]) != for_gpu
    onnx.save(model, tmp_path / "product.onnx")
    scores = Session(tmp_path / "product.onnx").run({"vectors": vectors.numpy()})["scores"]
    np.testing.assert_allclose(scores, vectors.double() @ codes.double().T, rtol=1e-6, atol=1e-3)


def test_rows_come_back_as_they_went_in():
    codes = torch.tensor([[1, -127], [0, 127], [5, 6]], dtype=torch.int8)
    rows = torch.tensor([[2, 0], [1, 1]])
    assert torch.equal(ByteMatrix(codes).take(rows), codes[rows].float())
