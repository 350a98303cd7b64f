import pytest

from arena.gates.races import lanes
from tests.races.conftest import found, marked
from tests.toolchains import need

pytestmark = pytest.mark.slow

PROJECT = (lanes.load("dotnet-conc").folder / "fixtures/twin/Tests.csproj.in").read_text()
LIBRARY = """
    namespace Shop;

    public class Cart<T>
    {
        public int Total(Task<int> price) => price.Result; // HERE

        public class Sound
        {
            public async Task Sum()
            {
                await Task.Run(() => Parallel.For(0, 8, _ => Thread.Sleep(5)));
                await Task.Run(() => Task.FromResult(1).Result);
            }
        }

        public void Idle() { _ = Task.Run(() => 1); }
    }
"""
TESTS = """
    var cart = new Shop.Cart<string>();
    Task<int> Later() => Task.Delay(300).ContinueWith(_ => 1);
    cart.Total(Later());
    await new Shop.Cart<int>.Sound().Sum();
    await Task.Run(() => cart.Total(Later()));
    await Task.Run(() => new TaskCompletionSource().Task.Wait(1)); // concurrency-ok: it tests the timeout
"""


def test_the_lane_validates(project):
    need("dotnet")
    assert project.validation("dotnet-conc") == ["", "", ""]


def test_only_the_projects_own_wait_on_a_pool_thread_is_a_defect(project):
    need("dotnet")
    answer = project.examine("dotnet-conc", {"Tests.csproj": PROJECT, "Cart.cs": LIBRARY, "Tests.cs": TESTS})
    assert found(answer) == [marked("Cart.cs", LIBRARY, "blocked-pool")]
    (access,) = answer["defects"][0]["accesses"]
    assert ("Tests.cs", 5) in [(frame["file"], frame["line"]) for frame in access["stack"]]
    assert [(each["line"], each["covers"]) for each in answer["excuses"]] == [(6, ["blocked-pool"])]
    assert [gap["function"] for gap in answer["unexercised"]] == ["Idle"]
    assert {file.name for file in project.root.iterdir()} == {"Tests.csproj", "Cart.cs", "Tests.cs"}


def test_a_program_that_is_no_test_is_not_run_unasked(project):
    need("dotnet")
    answer = project.examine("dotnet-conc", {"Shop.csproj": PROJECT, "Cart.cs": LIBRARY})
    assert answer["verdict"] == "insufficient"
    assert answer["reason"].startswith("Cart.cs: no test program reaches it")
