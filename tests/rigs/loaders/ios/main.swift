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
    let model = try LitepickModel(folder: folder, tokenizer: tokenizer, device: device, storage: storage)
    let reply = try call("loaded", [
        "delegate": model.step.delegate, "skipped": model.skipped.map { [$0.delegate, $0.reason] },
        "device_class": model.deviceClass ?? NSNull(), "labels": model.labels ?? NSNull(),
        "options": model.step.options.mapValues { $0.description }, "tuned": model.tuned,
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

nonisolated func makeTokenizer(_ folder: URL, kind: String) throws -> LitepickModel.Tokenizer {
    try call("tokenizer_file", ["content": try Data(contentsOf: LitepickModel.tokenizerFile(folder: folder)).base64EncodedString()])
    return { try call("tokenize", ["text": $0, "kind": kind])["ids"] as! [Int] }
}

nonisolated func imageAndTurn(_ picture: [String: Any]) -> (CGImage, CGImagePropertyOrientation) {
    let rgba = [UInt8](Data(base64Encoded: picture["rgba"] as! String)!)
    let image = CGImage(rgba: rgba, width: picture["width"] as! Int, height: picture["height"] as! Int)
    return (image, CGImagePropertyOrientation(rawValue: UInt32(picture["orientation"] as! Int))!)
}

nonisolated func answer(_ question: [String: Any], with model: LitepickModel) throws -> Any {
    let method = question["method"] as! String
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
    func samples<T>(_ type: String) -> [T]? {
        (question[type] as? String).map { Data(base64Encoded: $0)!.withUnsafeBytes { Array($0.bindMemory(to: T.self)) } }
    }
    if let shorts: [Int16] = samples("int16") {
        return try embedOrClassify(
            { try model.embed(shorts, rate: rate, channels: channels) }, { try model.classify(shorts, rate: rate, channels: channels) })
    }
    let floats: [Float] = samples("float32")!
    return try embedOrClassify(
        { try model.embed(floats, rate: rate, channels: channels) }, { try model.classify(floats, rate: rate, channels: channels) })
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
