{apiVersion: v2, name: loop-chart, version: 0.1.0}
