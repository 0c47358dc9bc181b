// An app that loads the model off the main thread, runs whatever the test hands it, tunes if asked, and lets it go.
import Foundation
import Pictures
import Rig

nonisolated func useModel() throws {
    let environment = ProcessInfo.processInfo.environment
    var device = LitepickModel.Device.current
    (device.model, device.osVersion, device.osBuild) = (environment["MODEL"]!, environment["OS_VERSION"]!, environment["OS_BUILD"]!)
    device.appVersion = environment["APP_VERSION"]!
    device.clock = { (Rig.state["clock_ms"]?.doubleValue ?? 0) / 1000 }
    var storage = LitepickModel.Storage.standard
    (storage.state, storage.cache) = (URL(fileURLWithPath: "state"), URL(fileURLWithPath: "cache"))

    let folder = URL(fileURLWithPath: "model")
    let tokenizer = try environment["TOKENIZER"].map { try makeTokenizer(folder, kind: $0) }
    let detokenizer = try environment["DETOKENIZER"].map { try makeDetokenizer(folder, kind: $0) }
    let model = try LitepickModel(folder: folder, tokenizer: tokenizer, detokenizer: detokenizer, device: device, storage: storage)
    let reply = try call("loaded", [
        "delegate": model.step.delegate, "skipped": model.skipped.map { [$0.delegate, $0.reason] },
        "device_class": model.deviceClass ?? NSNull(), "labels": model.labels ?? NSNull(),
        "options": model.step.options.mapValues { $0.description }, "tuned": model.tuned,
        "decode_delegate": model.decodeStep?.delegate ?? NSNull(),
    ])
    for row in reply["rows"] as! [[String: [NSNumber]]] {
        let outputs = try model.run(floats: row.mapValues { $0.map { $0.floatValue } })
        try call("answered", ["outputs": outputs.mapValues { $0.map(Double.init) }])
    }
    for picture in reply["pictures"] as! [[String: Any]] { try classify(picture, with: model) }
    for question in reply["questions"] as! [[String: Any]] {
        do {
            try call("asked", ["answer": try answer(question, with: model)])
        } catch let failure as LitepickModel.Failure {
            try call("asked", ["answer": failure.description])
        }
    }
    for _ in 0..<(reply["tunings"] as! Int) {
        let seconds = (try call("tuning", [:])["seconds"] as! NSNumber).doubleValue
        var interfered = false
        let record = try LitepickModel.tune(folder: folder, seconds: seconds, device: device, storage: storage) {
            if Rig.state["interfering"] != nil && !interfered {
                interfered = true
                let delegate = try! LitepickModel(folder: folder, device: device, storage: storage).step.delegate
                let second = try! LitepickModel.tune(folder: folder, device: device, storage: storage)
                try! call("interfered", ["loaded": delegate, "record": second])
            }
            return Rig.state["cancelled"]?.boolValue == true
        }
        try call("tuned", ["record": record])
    }
    withExtendedLifetime(model) {}
}

/// These calls only have to compile.
nonisolated func trailingClosures(_ folder: URL) throws {
    let model = try LitepickModel(folder: folder, tokenizer: { [$0.count] })
    try model.generate("a prompt") { print($0) }
    try model.generate([Float](), rate: 16000) { piece in print(piece) } cancelled: { Task.isCancelled }
}

nonisolated func sendTokenizerFile(_ folder: URL) throws {
    try call("tokenizer_file", ["content": try Data(contentsOf: LitepickModel.tokenizerFile(folder: folder)).base64EncodedString()])
}

nonisolated func makeDetokenizer(_ folder: URL, kind: String) throws -> LitepickModel.Detokenizer {
    try sendTokenizerFile(folder)
    return { try call("detokenize", ["ids": $0, "kind": kind])["text"] as! String }
}

nonisolated func makeTokenizer(_ folder: URL, kind: String) throws -> LitepickModel.Tokenizer {
    try sendTokenizerFile(folder)
    return { try call("tokenize", ["text": $0, "kind": kind])["ids"] as! [Int] }
}

nonisolated func imageAndTurn(_ picture: [String: Any]) -> (CGImage, CGImagePropertyOrientation) {
    let rgba = [UInt8](Data(base64Encoded: picture["rgba"] as! String)!)
    let image = CGImage(rgba: rgba, width: picture["width"] as! Int, height: picture["height"] as! Int)
    return (image, CGImagePropertyOrientation(rawValue: UInt32(picture["orientation"] as! Int))!)
}

nonisolated func answer(_ question: [String: Any], with model: LitepickModel) throws -> Any {
    let method = question["method"] as! String
    if method == "generate" { return try write(question, with: model) }
    func embedOrClassify(_ embed: () throws -> [Float], _ classify: () throws -> [LitepickModel.Label]) throws -> Any {
        if method == "embed" { return try embed().map { Double($0) } }
        return try classify().map { [$0.name, $0.index, Double($0.score)] as [Any] }
    }
    if let picture = question["picture"] as? [String: Any] {
        let (image, turn) = imageAndTurn(picture)
        let frame = picture["from_camera"] as! Bool ? CVPixelBuffer(image) : nil
        guard method == "detect" else {
            return try embedOrClassify(
                { try frame.map { try model.embed($0, orientation: turn) } ?? model.embed(image, orientation: turn) },
                { try model.classify(image, orientation: turn) })
        }
        let minScore = (question["min_score"] as? NSNumber)?.floatValue
        let detections = try frame.map { try model.detect($0, orientation: turn, minScore: minScore) }
            ?? model.detect(image, orientation: turn, minScore: minScore)
        return detections.map { detection -> [Any] in
            let edges = [detection.box.minX, detection.box.minY, detection.box.maxX, detection.box.maxY]
            return [detection.name, detection.index, Double(detection.score), edges.map { Double($0) }]
        }
    }
    if let texts = question["texts"] as? [String] {
        let secondText = texts.dropFirst().first
        return try embedOrClassify({ try model.embed(texts[0], secondText) }, { try model.classify(texts[0], secondText) })
    }
    let (rate, channels) = (question["rate"] as! Int, question["channels"] as! Int)
    if let shorts: [Int16] = samples(question, "int16") {
        return try embedOrClassify(
            { try model.embed(shorts, rate: rate, channels: channels) }, { try model.classify(shorts, rate: rate, channels: channels) })
    }
    let floats: [Float] = samples(question, "float32")!
    return try embedOrClassify(
        { try model.embed(floats, rate: rate, channels: channels) }, { try model.classify(floats, rate: rate, channels: channels) })
}

nonisolated func samples<T>(_ question: [String: Any], _ type: String) -> [T]? {
    (question[type] as? String).map { Data(base64Encoded: $0)!.withUnsafeBytes { Array($0.bindMemory(to: T.self)) } }
}

nonisolated func generate(
    _ question: [String: Any], with model: LitepickModel, onText: ((String) -> Void)? = nil, cancelled: () -> Bool = { false }
) throws -> String {
    let limit = question["max_tokens"] as? Int
    if let texts = question["texts"] as? [String] {
        return try model.generate(texts[0], maxTokens: limit, onText: onText, cancelled: cancelled)
    }
    let (rate, channels) = (question["rate"] as! Int, question["channels"] as! Int)
    if let shorts: [Int16] = samples(question, "int16") {
        return try model.generate(shorts, rate: rate, channels: channels, maxTokens: limit, onText: onText, cancelled: cancelled)
    }
    let floats: [Float] = samples(question, "float32")!
    return try model.generate(floats, rate: rate, channels: channels, maxTokens: limit, onText: onText, cancelled: cancelled)
}

nonisolated func write(_ question: [String: Any], with model: LitepickModel) throws -> [String: Any] {
    nonisolated(unsafe) let question = question
    nonisolated(unsafe) var second = ""
    let (caller, others) = (Thread.current, DispatchGroup())
    var (pieces, checks) = ([String](), 0)
    @Sendable func again() {
        do { second = try generate(question, with: model) } catch { second = "\(error)" }
    }
    func onText(_ piece: String) {
        precondition(Thread.current == caller, "The callback is on another thread.")
        pieces.append(piece)
        let action = pieces.count == 1 ? question["at_first_piece"] as? String : nil
        if action == "generate" { again() }
        if action == "generate on another thread" {
            DispatchQueue.global().async(group: others) { again() }
            _ = others.wait(timeout: .now() + 0.2)
        }
    }
    let text = try generate(question, with: model, onText: question["stream"] as! Bool ? onText : nil) {
        checks += 1
        return checks - 1 == question["cancel_after"] as? Int
    }
    others.wait()
    return ["text": text, "pieces": pieces, "second": second]
}

nonisolated func classify(_ picture: [String: Any], with model: LitepickModel) throws {
    let (image, turn) = imageAndTurn(picture)
    let labels = try picture["from_camera"] as! Bool
        ? model.classify(CVPixelBuffer(image), orientation: turn, top: 2) : model.classify(image, orientation: turn, top: 2)
    try call("classified", [
        "values": try model.prepare(image, orientation: turn).values.first!.map(Double.init),
        "labels": labels.map { [$0.name, $0.index, Double($0.score)] as [Any] },
    ])
}

let finished = DispatchSemaphore(value: 0)
DispatchQueue.global().async { [finished] in
    do {
        try useModel()
    } catch {
        try! call("failed", ["message": (error as! LitepickModel.Failure).description])
    }
    finished.signal()
}
finished.wait()

// Names that an app may well have, and that the loader must leave free.
enum Detection {}
enum Engine {}
enum Feature {}
enum Filter {}
enum History {}
enum Manifest {}
enum Pixels {}
enum Preparer {}
enum Session {}
enum Sound {}
enum Text {}
enum Tokenizer {}
enum Tuner {}
