// The small tmux client that the examples document.

import Foundation

public struct Failure: Error, CustomStringConvertible {
    public let description: String
}

/// How to reach a tmux server. The default is the user's own.
public struct Server {
    var program = "tmux"
    var socket: String?

    public init() {}

    init(program: String, socket: String?) {
        self.program = program
        self.socket = socket
    }

    /// Sends one command, and returns what it printed.
    @discardableResult
    public func run(_ command: String...) throws -> String {
        let output = Pipe()
        let pid = try spawn([program] + (socket.map { ["-S", $0] } ?? []) + command, printingTo: output)
        try output.fileHandleForWriting.close()
        let printed = output.fileHandleForReading.readDataToEndOfFile()
        var status: Int32 = 0
        guard waitpid(pid, &status, 0) == pid, status == 0 else {
            throw Failure(description: "tmux \(command.joined(separator: " ")) failed")
        }
        return String(decoding: printed, as: UTF8.self).trimmingCharacters(in: .newlines)
    }
}

// On Linux, Foundation's Process waits for the child's own children too: for ever, if tmux starts a server.
private func spawn(_ words: [String], printingTo output: Pipe) throws -> pid_t {
    var actions = posix_spawn_file_actions_t()
    let argv = words.map { strdup($0) }
    posix_spawn_file_actions_init(&actions)
    defer {
        posix_spawn_file_actions_destroy(&actions)
        argv.forEach { free($0) }
    }
    posix_spawn_file_actions_adddup2(&actions, output.fileHandleForWriting.fileDescriptor, STDOUT_FILENO)
    posix_spawn_file_actions_addclose(&actions, output.fileHandleForWriting.fileDescriptor)
    var pid: pid_t = 0
    let error = posix_spawnp(&pid, words[0], &actions, nil, argv + [nil], environ)
    guard error == 0 else { throw Failure(description: "\(words[0]): \(String(cString: strerror(error)))") }
    return pid
}
