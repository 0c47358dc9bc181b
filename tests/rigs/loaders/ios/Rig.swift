// The line to the test, which plays the native runtimes: one JSON object out, one back.
import Foundation

public struct RuntimeFailure: Error, CustomStringConvertible { public let description: String }

/// The clock, heat and memory, as the last reply that had them left them.
public nonisolated(unsafe) var state: [String: NSNumber] = [:]

/// A copy, since the XCTest points the standard output elsewhere while a runtime is open.
private let output = FileHandle(fileDescriptor: dup(STDOUT_FILENO))

@discardableResult
public func call(_ name: String, _ arguments: [String: Any]) throws -> [String: Any] {
    let line = try JSONSerialization.data(withJSONObject: arguments.merging(["call": name]) { $1 })
    output.write(line + Data("\n".utf8))
    // Not readLine(): a call that is never answered would hold the lock on stdin, which exit() waits for.
    var text = Data()
    repeat {
        let more = FileHandle.standardInput.availableData
        precondition(!more.isEmpty, "the test has gone")
        text += more
    } while text.last != UInt8(ascii: "\n")
    let reply = try JSONSerialization.jsonObject(with: text) as! [String: Any]
    state = reply["state"] as? [String: NSNumber] ?? state
    if let message = reply["error"] as? String { throw RuntimeFailure(description: message) }
    return reply
}

/// Creates a delegate or opens a model, and returns the number that the test knows it by.
public func make(_ name: String, _ arguments: [String: Any]) throws -> Int { try call(name, arguments)["id"] as! Int }

public func infer(_ id: Int, _ inputs: [String: Data], signature: String?, read: [String] = []) throws -> [String: Data] {
    let raw = inputs.mapValues { $0.base64EncodedString() }
    let reply = try call("run", ["id": id, "signature": signature ?? NSNull(), "inputs": raw, "read": read])
    return (reply["outputs"] as! [String: String]).mapValues { Data(base64Encoded: $0)! }
}
