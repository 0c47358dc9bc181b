// MARK: - Small helpers

import Foundation

/// Returns nil if the file is missing or damaged. The model must still load then, as on a full disk.
nonisolated private func readState<T: Decodable>(_ file: URL) -> T? {
    try? JSONDecoder().decode(T.self, from: Data(contentsOf: file))
}

@discardableResult
nonisolated private func writeState<T: Encodable>(_ state: T, to file: URL) -> Bool {
    makeFolder(for: file)
    guard (try? JSONEncoder().encode(state).write(to: file, options: .atomic)) != nil else { return false }
    let descriptor = open(file.path, O_RDONLY)
    guard descriptor >= 0 else { return false }
    // A faulty driver may crash the whole device, not just the app.
    fsync(descriptor)
    close(descriptor)
    return true
}

nonisolated private func makeFolder(for file: URL) {
    try? FileManager.default.createDirectory(at: file.deletingLastPathComponent(), withIntermediateDirectories: true)
}

/// Returns the FNV-1a hash. Swift's `hashValue` changes with every launch, and CryptoKit would need iOS 13.
nonisolated private func digest<Bytes: Sequence>(_ bytes: Bytes) -> String where Bytes.Element == UInt8 {
    String(bytes.reduce(UInt64(0xCBF2_9CE4_8422_2325)) { ($0 ^ UInt64($1)) &* 0x100_0000_01B3 }, radix: 16)
}
