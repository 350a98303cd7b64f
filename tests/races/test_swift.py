"""The Swift lanes. Only Debian 13 packages Swift, so .ci/swift runs these, and they are skipped elsewhere."""

import shutil

import pytest

from tests.races.conftest import found, marked

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("swiftc"), reason="needs Swift")]

LIBRARY = """
    public func fetch(drop: Bool) async {
        await withCheckedContinuation { (continuation: CheckedContinuation<Void, Never>) in // HERE
            if !drop { continuation.resume() }
        }
    }

    public func start(rare: Bool) {
        if rare {
            Task { await fetch(drop: false) }
        }
    }
"""
PACKAGE = {
    "Package.swift": """
        // swift-tools-version:5.9
        import PackageDescription
        let package = Package(
            name: "Shop",
            targets: [.target(name: "Shop"), .testTarget(name: "ShopTests", dependencies: ["Shop"])]
        )
    """,
    "Sources/Shop/Shop.swift": LIBRARY,
    "Tests/ShopTests/ShopTests.swift": """
        import Shop
        import XCTest

        final class ShopTests: XCTestCase {
            func testIt() async throws {
                start(rare: false)
                Task { await fetch(drop: true) }
                try await Task.sleep(nanoseconds: 1_000_000_000)
            }
        }
    """,
}


@pytest.mark.parametrize("lane", ["swift-async", "swift-tsan"])
def test_the_lane_validates(project, lane):
    assert project.validation(lane) == ["", "", ""]


def test_a_leak_and_a_task_that_never_started_are_found_though_the_command_discards_its_output(project):
    command = ("sh", "-c", "swift test >/dev/null 2>&1")
    answer = project.examine("swift-async", PACKAGE, commands=(command,))
    assert found(answer) == [marked("Sources/Shop/Shop.swift", LIBRARY, "leaked-continuation")]
    assert [(gap["function"], gap["line"]) for gap in answer["unexercised"]] == [("start", 9)]


def test_a_program_that_was_built_without_the_lanes_flags_exercises_nothing(project):
    files = {"Tests.swift": "func greet() { print(1) }\ngreet()"}
    command = ("sh", "-c", f"{shutil.which('swiftc')} Tests.swift && ./Tests")
    assert project.examine("swift-async", files, commands=(command,))["verdict"] == "insufficient"
