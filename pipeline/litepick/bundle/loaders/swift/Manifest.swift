// MARK: - The manifest

import Foundation

extension LitepickModel {
    /// The value of a step's option, or of a condition in `requires` or `match`.
    public enum Value: AnyThread, Decodable, Equatable, CustomStringConvertible {
        case bool(Bool), int(Int), text(String), list([String]), other

        public init(from decoder: Decoder) throws {
            let json = try decoder.singleValueContainer()
            self = (try? .bool(json.decode(Bool.self))) ?? (try? .int(json.decode(Int.self)))
                ?? (try? .text(json.decode(String.self))) ?? (try? .list(json.decode([String].self))) ?? .other
        }

        fileprivate var plain: Any? {
            switch self {
            case .bool(let value): return value
            case .int(let value): return value
            case .text(let value): return value
            case .list(let value): return value
            case .other: return nil
            }
        }

        public var description: String { plain.map { "\($0)" } ?? "?" }
    }
}

/// A tensor's name, shape and type in the Core ML model. They can differ from the TFLite file's, because Core ML allows
/// fewer names and types.
private struct LitepickFeature: AnyThread, Decodable { let name: String, shape: [Int], dtype: String }

/// The properties have the same names as the keys in manifest.json.
private struct LitepickManifest: AnyThread, Decodable {
    struct Model: Decodable {
        let signature: String, inputs: [Input], labels: [String]?, classifier: Classifier?, stateful: Bool?
        let source_sha256: String?, text: Text?, embedding: String?, detector: Detector?, generation: Generation?
        let lengths: Lengths?
    }
    struct Input: Decodable { let name: String, shape: [Int], image: Image?, sound: Sound? }
    struct Image: AnyThread, Decodable {
        let layout: String, channels: String, resize: String, width: Int, height: Int
        let range: [Double], mean: [Double]?, std: [Double]?, crop_fraction: Double?
    }
    struct Sound: AnyThread, Decodable { let rate: Int, full_scale: Double }
    struct Text: AnyThread, Decodable {
        let tokenizer: String, ids_input: String, mask_input: String?, type_ids_input: String?
        let template: [TemplatePiece], pad_id: Int, padding_side: String, truncation_side: String
        let checks: [TokenizerCheck]
    }
    struct Generation: AnyThread, Decodable {
        let tokenizer: String, checks: [TokenizerCheck], context: [String]
        let prefix_length: Int, end_tokens: [Int], max_tokens: Int, typical_tokens: Int
    }
    struct Lengths: AnyThread, Decodable { let input: String, padding: Int, shorter: [Length], typical_tokens: Int }
    struct Length: Decodable { let signature: String }
    struct TemplatePiece: Decodable { let token: Int?, text: Int?, type_id: Int }
    struct TokenizerCheck: Decodable { let text: String, ids: [Int] }
    struct Detector: AnyThread, Decodable {
        let boxes: String, classes: String, scores: String, count: String?, label_offset: Int, min_score: Double
    }
    struct Classifier: Decodable { let output: String, scores: String }
    struct Platforms: Decodable { let ios: Plan? }
    struct Plan: Decodable {
        let chain: [Entry], trials: [Entry]?, device_classes: [DeviceClass]?, budgets: Budgets?, runtime: String?
        let entry_points: [String: Plan]?
    }
    struct Budgets: Decodable { let load_ms: Double?, memory_mb: Double?, enough_ms: Double? }
    struct DeviceClass: Decodable { let name: String, match: Values, chain: [Entry], trials: [Entry]? }
    struct Entry: Decodable { let delegate: String, artifact: String?, options: Values?, requires: Values? }
    struct Artifact: Decodable {
        let path: String, sha256: String, self_check: [Case]?
        let inputs: [LitepickModel.Tensor], outputs: [LitepickModel.Tensor]
        let entry_points: [String: LaterEntryPoint]?
    }
    struct LaterEntryPoint: Decodable {
        let inputs: [LitepickModel.Tensor], outputs: [LitepickModel.Tensor], self_check: [Case]?
    }
    struct Case: Codable { let inputs: [String: Pattern], outputs: [String: Expected] }
    struct Pattern: AnyThread, Codable { let seed: UInt32, grid: [Int], low: Double, high: Double, whole: Bool? }
    struct Expected: Codable { let positions: [Int], values: [Double], tolerance: Double }
    typealias Values = [String: LitepickModel.Value]

    static let newestSchemaVersion = 2

    let model: Model
    let artifacts: [String: Artifact]
    let platforms: Platforms

    /// Returns the manifest and a hash of its text.
    static func read(_ file: URL) throws -> (LitepickManifest, String) {
        struct Version: Decodable { let schema_version: Int }
        func reading<T>(_ work: () throws -> T) throws -> T {
            do { return try work() } catch { throw failure("Cannot read \(file.path) as a litepick manifest: \(error)") }
        }
        let whole = try reading { try Data(contentsOf: file) }
        let data = whole.starts(with: [0xEF, 0xBB, 0xBF]) ? Data(whole[3...]) : whole  // a byte-order mark
        let version = try reading { try JSONDecoder().decode(Version.self, from: data) }.schema_version
        guard (1...newestSchemaVersion).contains(version) else {
            throw failure(
                "\(file.path) has schema version \(version), and this loader reads up to version \(newestSchemaVersion). "
                    + "Use the loader that came with it.")
        }
        return (try reading { try JSONDecoder().decode(LitepickManifest.self, from: data) }, digest(data))
    }
}

/// A shipped bundle: its folder, and the parts of its manifest that apply to this device.
private struct LitepickShipped: AnyThread {
    let folder: URL, device: LitepickModel.Device, storage: LitepickModel.Storage
    let manifest: LitepickManifest, manifestDigest: String
    let plan: LitepickManifest.Plan
    let deviceClass: String?
    let chain: [LitepickModel.Step], trials: [LitepickModel.Step], decodeChain: [LitepickModel.Step]

    init(folder: URL, device: LitepickModel.Device, storage: LitepickModel.Storage) throws {
        (self.folder, self.device, self.storage) = (folder, device, storage)
        (manifest, manifestDigest) = try LitepickManifest.read(folder.appendingPathComponent("manifest.json"))
        guard let plan = manifest.platforms.ios else {
            throw failure("The manifest has no plan for ios. Ship the folder dist/ios.")
        }
        func step(_ entry: LitepickManifest.Entry) -> LitepickModel.Step {
            .init(
                delegate: entry.delegate, artifact: entry.artifact ?? "", options: entry.options ?? [:],
                requires: entry.requires ?? [:])
        }
        func matchingClass(_ plan: LitepickManifest.Plan) -> LitepickManifest.DeviceClass? {
            plan.device_classes?.first { $0.match.allSatisfy(device.holds) }
        }
        func ownChain(_ plan: LitepickManifest.Plan) -> [LitepickModel.Step] {
            (matchingClass(plan)?.chain ?? plan.chain).map(step)
        }
        let matched = matchingClass(plan)
        (self.plan, deviceClass) = (plan, matched?.name)
        chain = ownChain(plan)
        decodeChain = plan.entry_points?[LitepickEntryPoint.decode].map(ownChain) ?? []
        // A device class never inherits the platform's trials, because one of them may be denied on its devices.
        trials = ((matched == nil ? plan.trials : matched?.trials) ?? []).map(step)
    }

    /// Returns the file that keeps what is known about `subject`. Its name changes with the OS build and the app's
    /// version, so either change starts afresh. It also changes with the device's model, because a backup can carry the
    /// file to another device.
    func stateFile(_ name: String, about subject: String) -> URL {
        let host = "\(device.model) \(device.osBuild) \(device.appVersion)"
        return storage.state.appendingPathComponent("\(name)-\(digest("\(subject) \(host)".utf8))")
    }
}
